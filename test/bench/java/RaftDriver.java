import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.LongAdder;
import org.jgroups.protocols.raft.RAFT;
import org.jgroups.raft.blocks.CounterService;
import org.jgroups.raft.blocks.RaftAsyncCounter;

/** A jgroups-raft member that increments a durable counter. */
public class RaftDriver extends Driver {
  private static String name;
  private static Path directory;

  private final LongAdder acknowledged = new LongAdder();
  private volatile boolean running;
  private RAFT raft;
  private RaftAsyncCounter counter;

  public static void main(String[] args) throws Exception {
    name = args[0];
    directory = Path.of(args[1]);
    serve(RaftDriver::new);
  }

  @Override
  void open(int index, String file, List<String> edits) throws Exception {
    var all = new ArrayList<>(edits);
    all.add("raft.RAFT:members=A,B,C");
    all.add("raft.RAFT:raft_id=" + name);
    all.add("raft.RAFT:log_dir=" + Files.createDirectories(directory.resolve(name + index)));
    channel = Stacks.channel(index, file, all).name(name);
    raft = channel.getProtocolStack().findProtocol(RAFT.class);
    counter = new CounterService(channel).allowDirtyReads(false).asyncCounter("bench");
  }

  @Override
  Object answer(String method, int[] args) throws Exception {
    return switch (method) {
      case "role" -> raft.isLeader() ? "\"leader\"" : "\"follower\"";
      case "increment" -> increment(args[0], args[1], args[2]);
      default -> throw new IllegalArgumentException(method);
    };
  }

  private double increment(int warmUpMs, int measureMs, int inFlight) throws Exception {
    if (!raft.logUseFsync()) throw new IllegalStateException("The log does not sync.");
    var lanes = new CountDownLatch(inFlight);
    running = true;
    for (int lane = 0; lane < inFlight; lane++) addWhileRunning(lanes);
    double perSecond = rate(warmUpMs, measureMs, acknowledged::sum);
    running = false;
    lanes.await();
    long stored = counter.sync().get();
    if (stored != acknowledged.sum())
      throw new IllegalStateException(acknowledged + " increments left the counter at " + stored + ".");
    return perSecond;
  }

  private void addWhileRunning(CountDownLatch lanes) {
    counter.addAndGet(1).whenComplete((value, error) -> {
      if (error != null) fail(error);
      acknowledged.increment();
      if (running) addWhileRunning(lanes);
      else lanes.countDown();
    });
  }
}
