//! Work in; its result, or the exception that stopped it, out.
//!
//! The work runs on a pool of its own while the calling thread, without the GIL, waits for it,
//! answers signals, and runs the Python code that the work asks for. Rayon's global pool is never
//! used, because its threads do not survive a fork.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::cancel::Flag;
use crate::{Error, Result};

/// How often signals are looked at.
const POLL: Duration = Duration::from_millis(25);
/// How long an exception waits for the work to stop. Past that, it stops in the background.
const GRACE: Duration = Duration::from_millis(250);
/// As much as a program's main thread has.
const STACK: usize = 8 << 20;
const MOST_IDLE_POOLS: usize = 4;

/// It is locked only with the GIL, so never during a fork.
static IDLE: Mutex<Vec<Pool>> = Mutex::new(vec![]);

struct Pool {
    threads: ThreadPool,
    size: Option<u16>,
    process: u32,
    flag: Arc<Flag>,
}

type Errand = Box<dyn FnOnce(Python) -> PyResult<()> + Send>;

enum Message {
    Errand(Errand),
    Done(std::thread::Result<()>),
}

/// The work's way back to Python.
#[derive(Clone, Debug)]
pub struct Caller(Sender<Message>);

fn idle(_: Python) -> MutexGuard<'static, Vec<Pool>> {
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pool {
    fn take(py: Python, size: Option<u16>) -> Result<Self> {
        let (mut idle, process) = (idle(py), std::process::id());
        // The threads of a parent's pool are not here to be woken, and may have left locks held.
        idle.extract_if(.., |pool| pool.process != process).for_each(std::mem::forget);
        if let Some(place) = idle.iter().rposition(|pool| pool.size == size) {
            return Ok(idle.remove(place));
        }
        let flag = Arc::<Flag>::default();
        let watched = flag.clone();
        let threads = ThreadPoolBuilder::new()
            .num_threads(size.map_or(0, usize::from))
            .stack_size(STACK)
            .thread_name(|index| format!("orthoscore-{index}"))
            .start_handler(move |_| watched.watch())
            .build()
            .map_err(|cause| Error::input(format!("cannot start threads: {cause}")))?;
        Ok(Self { threads, size, process, flag })
    }

    fn put_back(self, py: Python) {
        let mut idle = idle(py);
        if idle.len() == MOST_IDLE_POOLS {
            idle.remove(0);
        }
        idle.push(self);
    }
}

impl Caller {
    /// Runs Python code on the calling thread, where Ctrl-C reaches it and its thread's settings
    /// hold. An exception ends the job.
    pub fn ask<T: Send + 'static>(
        &self,
        code: impl FnOnce(Python) -> PyResult<T> + Send + 'static,
    ) -> T {
        let (reply, answer) = channel();
        let errand = move |py: Python| code(py).map(|value| _ = reply.send(value));
        _ = self.0.send(Message::Errand(Box::new(errand)));
        answer.recv().unwrap_or_else(|_| Flag::unwind())
    }
}

/// `threads` is the size of the pool, which by default has a thread for each core.
pub fn run<T: Send + 'static>(
    py: Python,
    threads: Option<u16>,
    work: impl FnOnce(&Caller) -> Result<T> + Send + 'static,
) -> PyResult<T> {
    let pool = Pool::take(py, threads)?;
    let ((sender, mut inbox), (reply, answer)) = (channel(), channel());
    pool.threads.spawn(move || {
        let caller = Caller(sender);
        let end = catch_unwind(AssertUnwindSafe(|| _ = reply.send(work(&caller))));
        _ = caller.0.send(Message::Done(end));
    });
    if let Err(exception) = serve(py, &mut inbox) {
        pool.flag.raise();
        // Dropping an errand unwinds the thread that waits for it.
        py.detach(move || while let Ok(Message::Errand(_)) = inbox.recv_timeout(GRACE) {});
        return Err(exception);
    }
    pool.put_back(py);
    Ok(answer.try_recv().map_err(|_| fault(&()))??)
}

fn serve(py: Python, inbox: &mut Receiver<Message>) -> PyResult<()> {
    loop {
        let inbox = &mut *inbox;
        match py.detach(move || inbox.recv_timeout(POLL)) {
            Ok(Message::Errand(errand)) => errand(py)?,
            Ok(Message::Done(end)) => return end.map_err(|panic| fault(&*panic)),
            Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            Err(RecvTimeoutError::Disconnected) => return Err(fault(&())),
        }
    }
}

/// A panic, as an ordinary exception.
fn fault(panic: &dyn Any) -> PyErr {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let cause = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("the work was lost");
    let message = format!("orthoscore has a fault: {cause}");
    super::exception("InternalError", message.clone(), message)
}
