//! Parallel loops that choose their own grain.

use std::ops::Range;

use super::PoolHandle;
use super::join::join_in;
use crate::Error;
use crate::engine::Frame;

/// Into how many chunks a worker cuts a piece that it starts on. A theft shows that the load is
/// uneven or that workers are idle, so a stolen piece is cut this finely again.
const CHUNKS: usize = 16;

impl PoolHandle {
    /// Calls `body` for each index, in parallel.
    ///
    /// # Errors
    /// As for [`join`](Self::join), which also says what a panic does.
    pub fn parallel_for(
        &self,
        range: Range<usize>,
        body: impl Fn(usize) + Sync,
    ) -> Result<(), Error> {
        self.parallel_for_chunks(range, |chunk| chunk.for_each(&body))
    }

    /// Calls `body` for chunks that cover the range exactly, in parallel. No chunk is empty.
    pub fn parallel_for_chunks(
        &self,
        range: Range<usize>,
        body: impl Fn(Range<usize>) + Sync,
    ) -> Result<(), Error> {
        self.map_reduce_chunks(range, body, |(), ()| ()).map(drop)
    }

    /// Maps each index and combines the values, in parallel. An empty range gives `identity()`.
    ///
    /// `reduce` must be associative. It need not commute: its arguments are in index order.
    ///
    /// ```
    /// # let pool = oxpool::ThreadPool::new(oxpool::Config::fork_join(2))?;
    /// assert_eq!(pool.map_reduce(0..1000, || 0, |i| i * i, |a, b| a + b)?, 332_833_500);
    /// # Ok::<(), oxpool::Error>(())
    /// ```
    pub fn map_reduce<T: Send>(
        &self,
        range: Range<usize>,
        identity: impl Fn() -> T + Sync,
        map: impl Fn(usize) -> T + Sync,
        reduce: impl Fn(T, T) -> T + Sync,
    ) -> Result<T, Error> {
        let fold = |chunk: Range<usize>| chunk.map(&map).fold(identity(), &reduce);
        Ok(self.map_reduce_chunks(range, fold, &reduce)?.unwrap_or_else(&identity))
    }

    /// As [`map_reduce`](Self::map_reduce), with one value for each chunk. An empty range gives
    /// `None`.
    pub fn map_reduce_chunks<T: Send>(
        &self,
        range: Range<usize>,
        map: impl Fn(Range<usize>) -> T + Sync,
        reduce: impl Fn(T, T) -> T + Sync,
    ) -> Result<Option<T>, Error> {
        let work = Loop { map, reduce };
        self.inside(|frame| (!range.is_empty()).then(|| work.start(frame, range)))
    }
}

struct Loop<M, R> {
    map: M,
    reduce: R,
}

impl<T: Send, M: Fn(Range<usize>) -> T + Sync, R: Fn(T, T) -> T + Sync> Loop<M, R> {
    fn start(&self, frame: &Frame, range: Range<usize>) -> T {
        self.split(frame, range.len().div_ceil(CHUNKS), range)
    }

    /// Halves the range down to the grain, so that all but the chunk in hand can be stolen.
    fn split(&self, frame: &Frame, grain: usize, range: Range<usize>) -> T {
        // An empty deque means that others have taken all that there was, and may want more.
        if range.len() == 1 || (range.len() <= grain && !frame.deque().is_empty()) {
            return (self.map)(range);
        }
        let middle = range.start + range.len() / 2;
        let (left, right) = join_in(
            frame,
            |frame| self.split(frame, grain, range.start..middle),
            |frame, stolen| match stolen {
                true => self.start(frame, middle..range.end),
                false => self.split(frame, grain, middle..range.end),
            },
        );
        (self.reduce)(left, right)
    }
}
