import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Executors;
import java.util.function.LongSupplier;
import java.util.function.Supplier;
import org.jgroups.JChannel;

/**
 * One channel under the benchmark's control. A call is a line of tab-separated words on standard input: the
 * method, the channel's index, and the arguments. The reply is "= " and JSON. Any failure ends the process.
 */
abstract class Driver {
  JChannel channel;

  /** Sets `channel`, ready to connect. */
  abstract void open(int index, String file, List<String> edits) throws Exception;

  abstract Object answer(String method, int[] args) throws Exception;

  static void serve(Supplier<Driver> factory) throws Exception {
    PrintStream replies = System.out;
    System.setOut(System.err);
    Map<Integer, Driver> drivers = new HashMap<>();
    // Calls run beside the reader, so that the process ends with its parent even during a load.
    var calls = Executors.newSingleThreadExecutor();
    new BufferedReader(new InputStreamReader(System.in)).lines().forEach(line -> calls.execute(() -> {
      try {
        List<String> words = List.of(line.split("\t"));
        int index = Integer.parseInt(words.get(1));
        Driver driver = drivers.computeIfAbsent(index, unused -> factory.get());
        replies.println("= " + driver.call(words.get(0), index, words.subList(2, words.size())));
      } catch (Throwable error) {
        fail(error);
      }
    }));
    Runtime.getRuntime().halt(0);
  }

  private Object call(String method, int index, List<String> args) throws Exception {
    switch (method) {
      case "open" -> {
        open(index, args.get(0), args.subList(1, args.size()));
        channel.connect("bench-" + index);
      }
      case "awaitMembers" -> {
        while (channel.getView().size() < Integer.parseInt(args.get(0))) Thread.sleep(10);
      }
      default -> {
        return answer(method, args.stream().mapToInt(Integer::parseInt).toArray());
      }
    }
    return null;
  }

  static void fail(Throwable error) {
    error.printStackTrace();
    Runtime.getRuntime().halt(1);
  }

  /** How fast `progress` grows once the warm-up is over, measured as in rate.js. */
  static double rate(int warmUpMs, int measureMs, LongSupplier progress) throws InterruptedException {
    Thread.sleep(warmUpMs);
    long before = progress.getAsLong();
    long start = System.nanoTime();
    Thread.sleep(measureMs);
    double perSecond = (progress.getAsLong() - before) * 1e9 / (System.nanoTime() - start);
    Thread.sleep(200);
    return perSecond;
  }
}
