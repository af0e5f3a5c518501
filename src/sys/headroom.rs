//! Keeping clear of the allocations that cannot fail.
//!
//! Stable Rust aborts when an `Arc`, a `String` or a tree's node gets no memory. So before a few
//! small ones, the pool checks that much more than they need can be had.

/// Covers a new pool, a new thread or a new priority level.
const AMPLE: usize = 32 << 10;

pub(crate) fn has_headroom() -> bool {
    let mut probe = Vec::<u8>::new();
    let found = probe.try_reserve_exact(AMPLE).is_ok();
    // Or the compiler would drop the allocation, and assume that it succeeded.
    std::hint::black_box(probe);
    found
}
