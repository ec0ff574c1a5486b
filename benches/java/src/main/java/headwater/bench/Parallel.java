// Spreads work over the cores, as an engine on top of Paimon would.
package headwater.bench;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

final class Parallel {
  static final int CORES = Runtime.getRuntime().availableProcessors();
  private static final ExecutorService POOL = Executors.newFixedThreadPool(CORES);

  interface Task<T> {
    T run(int index) throws Exception;
  }

  private Parallel() {}

  /** The results of the task for each index below {@code count}. One alone skips the pool. */
  static <T> List<T> map(int count, Task<T> task) throws Exception {
    if (count == 1) {
      return List.of(task.run(0));
    }
    List<Future<T>> futures = new ArrayList<>();
    for (int i = 0; i < count; i++) {
      int index = i;
      futures.add(POOL.submit(() -> task.run(index)));
    }
    List<T> results = new ArrayList<>();
    for (Future<T> future : futures) {
      results.add(future.get());
    }
    return results;
  }
}
