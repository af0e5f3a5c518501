//! The committed C header is the one that the sources generate.

#![cfg(feature = "capi")]

use std::{env, fs};

const GENERATED: &str = include_str!(concat!(env!("OUT_DIR"), "/oxpool.h"));
const COMMITTED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/include/oxpool.h");

#[test]
fn the_committed_header_is_current() {
    if env::var_os("OXPOOL_UPDATE_HEADER").is_some() {
        fs::write(COMMITTED, GENERATED).unwrap();
    }
    let committed = fs::read_to_string(COMMITTED).unwrap();
    assert!(committed == GENERATED, "include/oxpool.h is stale: run `make header`");
}
