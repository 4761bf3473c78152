//! Work on several threads whose results are stored by one, in order.

use std::collections::BTreeMap;
use std::sync::mpsc;
use std::thread;

use parking_lot::Mutex;

/// Expressions are trees, and are walked by recursion.
const STACK_BYTES: usize = 32 << 20;

pub fn all_cores() -> usize {
    // The system reads several files to tell.
    static CORES: std::sync::LazyLock<usize> =
        std::sync::LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// Has another thread `consume` all that `produce` sends, of which so many may wait. An error of the consumer also stops
/// the producer, and is the one that says why.
pub fn piped<T: Send, R, E: Send>(
    waiting: usize,
    consume: impl FnMut(T) -> Result<(), E> + Send,
    produce: impl FnOnce(mpsc::SyncSender<T>) -> Result<R, E>,
) -> Result<R, E> {
    let (send, items) = mpsc::sync_channel(waiting);
    thread::scope(|scope| {
        let consumer = thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, || items.into_iter().try_for_each(consume));
        let (consumer, produced) = (consumer.expect("a thread can be started"), produce(send));
        consumer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(produced)
    })
}

/// Runs `work` on each item on `jobs` threads, and hands the results to `finish` on this thread, in the items' order.
/// At most `in_flight` items are begun and not yet finished, which bounds memory. The first error stops the rest.
pub fn in_order<T: Send, R: Send, E>(
    items: impl IntoIterator<Item = T>,
    jobs: usize,
    in_flight: usize,
    work: impl Fn(T) -> R + Sync,
    mut finish: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E> {
    let (offer, offered) = mpsc::channel::<(usize, T)>();
    let (deliver, delivered) = mpsc::channel();
    let offered = Mutex::new(offered);
    thread::scope(|scope| {
        let offer = offer;
        for _ in 0..jobs.clamp(1, in_flight.max(1)) {
            let (deliver, offered, work) = (deliver.clone(), &offered, &work);
            let worker = move || {
                while let Ok((index, item)) = { offered.lock().recv() } {
                    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(item)));
                    if deliver.send((index, result)).is_err() {
                        break;
                    }
                }
            };
            thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, worker)
                .expect("a thread can be started");
        }
        drop(deliver);
        let delivered = delivered;
        let mut items = items.into_iter().enumerate();
        let mut begin = |count| items.by_ref().take(count).filter_map(|item| offer.send(item).ok()).count();
        let (mut begun, mut finished, mut early) = (begin(in_flight.max(1)), 0, BTreeMap::new());
        while finished < begun {
            let Ok((index, result)) = delivered.recv() else { break };
            early.insert(index, result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            while let Some(result) = early.remove(&finished) {
                finish(result)?;
                finished += 1;
                begun += begin(1);
            }
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn results_arrive_in_order() {
        let mut seen = Vec::new();
        let finish = |n| {
            seen.push(n);
            Ok::<_, ()>(())
        };
        in_order(0..100u64, 4, 8, |n| n * 2, finish).unwrap();
        assert_eq!(seen, (0..100).map(|n| n * 2).collect::<Vec<_>>());
    }

    #[test]
    fn an_error_stops_the_rest() {
        let begun = AtomicUsize::new(0);
        let work = |n: usize| {
            begun.fetch_add(1, Ordering::Relaxed);
            n
        };
        assert_eq!(in_order(0..100, 2, 3, work, |n| if n == 5 { Err(n) } else { Ok(()) }), Err(5));
        assert!(begun.into_inner() <= 8);
    }
}
