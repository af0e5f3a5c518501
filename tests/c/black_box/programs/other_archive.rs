//! Another Rust archive, with its own copy of the standard library.

#[unsafe(no_mangle)]
pub extern "C" fn other_archive_catches_a_panic() -> bool {
    std::panic::catch_unwind(|| std::panic::resume_unwind(Box::new(()))).is_err()
}
