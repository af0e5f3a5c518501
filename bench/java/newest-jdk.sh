#!/bin/sh
# Prints the home directory of the newest installed JDK, or nothing.
on_path=$(command -v javac) && on_path=$(dirname "$(dirname "$(readlink -f "$on_path")")")
for home in "${JAVA_HOME:-}" "$on_path" /usr/lib/jvm/*; do
    if [ -x "$home/bin/javac" ] && [ -f "$home/release" ]; then
        echo "$(sed -n 's/^JAVA_VERSION="\(.*\)"/\1/p' "$home/release") $home"
    fi
done | sort -V | tail -n 1 | cut -d ' ' -f 2-
