//! What the standard library's `wait` and `as_completed` need of a future.
//!
//! They hold `_condition` while they read `_state` and join `_waiters`. So from the first use of
//! its condition, a future looks unfinished to them until it has been *announced*: once, under
//! that lock, by the thread that settles it or by the next one that comes for the lock.

use std::sync::Arc;
use std::task::Wake;

use pyo3::intern;
use pyo3::prelude::*;

use crate::future::{Extras, FutureBase, State};
use crate::{collector, host, support};

/// A field that is made on first use, outside the future's lock.
pub(crate) fn get_or_make<'py>(
    owner: &Bound<'py, FutureBase>,
    slot: fn(&mut Extras) -> &mut Option<Py<PyAny>>,
    make: impl FnOnce() -> PyResult<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let (future, py) = (owner.get(), owner.py());
    if let Some(existing) = slot(future.fields().extras()) {
        return Ok(existing.bind(py).clone());
    }
    collector::show(owner);
    let made = make()?;
    let kept =
        slot(future.fields().extras()).get_or_insert_with(|| made.clone().unbind()).clone_ref(py);
    Ok(kept.into_bound(py))
}

pub(crate) fn condition<'py>(future: &Bound<'py, FutureBase>) -> PyResult<Bound<'py, PyAny>> {
    let (this, py) = (future.get(), future.py());
    let condition = get_or_make(
        future,
        |extras| &mut extras.condition,
        || {
            let condition = support::get().condition_type.bind(py).call0()?;
            if let Some(task) = this.task().filter(|_| !this.is_over(py)) {
                // A thread that lost the race to make the condition must not undo an announcement.
                let mut fields = this.fields();
                if fields.extras().condition.is_none() {
                    fields.extras().condition = Some(condition.clone().unbind());
                    fields.unannounced = true;
                    drop(fields);
                    task.notify_when_settled(Arc::new(Announcer(future.clone().unbind())).into());
                }
            }
            Ok(condition)
        },
    )?;
    let unannounced = this.fields().unannounced;
    if unannounced
        && this.is_over(py)
        && !condition.call_method0(intern!(py, "_is_owned"))?.is_truthy()?
    {
        announce(future, &condition)?;
    }
    Ok(condition)
}

fn announce(future: &Bound<'_, FutureBase>, condition: &Bound<'_, PyAny>) -> PyResult<()> {
    let py = future.py();
    condition.call_method0(intern!(py, "acquire"))?;
    let is_first = std::mem::take(&mut future.get().fields().unannounced);
    let told = if is_first { tell_waiters(future, condition) } else { Ok(()) };
    condition.call_method0(intern!(py, "release")).and(told)
}

fn tell_waiters(future: &Bound<'_, FutureBase>, condition: &Bound<'_, PyAny>) -> PyResult<()> {
    let (this, py) = (future.get(), future.py());
    let news = match this.state(py) {
        State::Finished if this.stored_exception(py).is_some() => intern!(py, "add_exception"),
        State::Finished => intern!(py, "add_result"),
        _ => intern!(py, "add_cancelled"),
    };
    for waiter in future.getattr(intern!(py, "_waiters"))?.try_iter()? {
        waiter?.call_method1(news, (future,))?;
    }
    if condition.getattr(intern!(py, "_waiters"))?.is_truthy()? {
        condition.call_method0(intern!(py, "notify_all"))?;
    }
    Ok(())
}

struct Announcer(Py<FutureBase>);

impl Wake for Announcer {
    fn wake(self: Arc<Self>) {
        host::attach(move |py| {
            let future = self.0.bind(py);
            let condition =
                future.get().fields().extras().condition.as_ref().map(|c| c.clone_ref(py));
            if let Some(Err(error)) =
                condition.map(|condition| announce(future, condition.bind(py)))
            {
                error.write_unraisable(py, Some(future));
            }
        });
    }
}
