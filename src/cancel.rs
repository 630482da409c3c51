//! A request to stop in; the work on the threads that watch it unwinds at its next [`check`].
//!
//! Unwinding, unlike an error, passes through the code that tries another way after a failure.

#[cfg(feature = "python")]
pub use flag::Flag;

/// Returns unless this thread's work was cancelled. It costs one load while no work is.
#[inline]
pub fn check() {
    #[cfg(feature = "python")]
    flag::check();
}

#[cfg(feature = "python")]
mod flag {
    use std::cell::OnceCell;
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

    /// How many flags are raised.
    static RAISED: AtomicUsize = AtomicUsize::new(0);

    thread_local! {
        static WATCHED: OnceCell<Arc<Flag>> = const { OnceCell::new() };
    }

    /// Once raised, it stays so.
    #[derive(Default)]
    pub struct Flag(AtomicBool);

    impl Flag {
        /// From now on, this thread stops when the flag is raised.
        pub fn watch(self: &Arc<Self>) {
            WATCHED.with(|watched| _ = watched.set(self.clone()));
        }

        pub fn raise(&self) {
            if !self.0.swap(true, Relaxed) {
                RAISED.fetch_add(1, Relaxed);
            }
        }

        /// Stops this thread's work at once, without the message of a panic.
        pub fn unwind() -> ! {
            std::panic::resume_unwind(Box::new("the work was cancelled"))
        }
    }

    impl Drop for Flag {
        fn drop(&mut self) {
            RAISED.fetch_sub(usize::from(*self.0.get_mut()), Relaxed);
        }
    }

    #[inline]
    pub fn check() {
        if RAISED.load(Relaxed) > 0 {
            check_own();
        }
    }

    #[cold]
    fn check_own() {
        if WATCHED.with(|watched| watched.get().is_some_and(|flag| flag.0.load(Relaxed))) {
            Flag::unwind();
        }
    }
}
