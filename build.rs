//! Generates the C header into `OUT_DIR`, and sets how the shared library is linked.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "capi")]
    {
        generate_header();
        set_link_options();
    }
}

#[cfg(feature = "capi")]
fn generate_header() {
    println!("cargo::rerun-if-changed=cbindgen.toml");
    println!("cargo::rerun-if-changed=src/capi");
    let mut config = cbindgen::Config::from_file("cbindgen.toml").expect("cbindgen.toml is valid");
    let preamble = config.after_includes.get_or_insert_default();
    *preamble = preamble
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@MAJOR@", env!("CARGO_PKG_VERSION_MAJOR"))
        .replace("@MINOR@", env!("CARGO_PKG_VERSION_MINOR"))
        .replace("@PATCH@", env!("CARGO_PKG_VERSION_PATCH"));
    let out_dir = std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    match cbindgen::Builder::new().with_config(config).with_src("src/capi/mod.rs").generate() {
        Ok(header) => drop(header.write_to_file(std::path::Path::new(&out_dir).join("oxpool.h"))),
        // The compiler is about to explain it better.
        Err(cbindgen::Error::ParseSyntaxError { .. }) => {}
        Err(error) => panic!("cannot generate oxpool.h: {error}"),
    }
}

#[cfg(feature = "capi")]
fn set_link_options() {
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,liboxpool.so.0");
        // A worker or a thread-local destructor may outlive `dlclose`.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    }
}
