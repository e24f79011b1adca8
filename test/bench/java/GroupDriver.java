import java.util.Arrays;
import java.util.List;
import java.util.concurrent.atomic.LongAdder;
import java.util.stream.LongStream;
import org.jgroups.Address;
import org.jgroups.BytesMessage;
import org.jgroups.Message;
import org.jgroups.Receiver;
import org.jgroups.blocks.MethodCall;
import org.jgroups.blocks.RequestOptions;
import org.jgroups.blocks.RpcDispatcher;
import org.jgroups.util.MessageBatch;

/** A JGroups member that multicasts or makes remote calls. */
public class GroupDriver extends Driver implements Receiver {
  private static final short ECHO = 1;
  private static final int LINE_BYTES = 64;
  private static final byte FILL = 'x';
  private static String name;

  private final LongAdder delivered = new LongAdder();
  private long sent;
  private volatile boolean running;
  private RpcDispatcher dispatcher;

  public static void main(String[] args) throws Exception {
    name = args[0];
    serve(GroupDriver::new);
  }

  /** A dispatcher takes over its channel, so only a stack whose first edit is "rpc" gets one. */
  @Override
  void open(int index, String file, List<String> edits) throws Exception {
    boolean forCalls = edits.indexOf("rpc") == 0;
    channel = Stacks.channel(index, file, edits.subList(forCalls ? 1 : 0, edits.size())).name(name);
    if (forCalls) dispatcher = new RpcDispatcher(channel, this).setMethodInvoker((target, id, args) -> args[0]);
    else channel.setReceiver(this);
  }

  @Override
  public void receive(Message message) {
    // As `read` in payloads.js.
    byte[] bytes = message.getArray();
    int start = message.getOffset();
    for (int at = start + message.getLength() - 1; at >= start; at -= LINE_BYTES)
      if (bytes[at] != FILL) fail(new IllegalStateException("A payload has changed on its way."));
    delivered.increment();
  }

  @Override
  public void receive(MessageBatch batch) {
    for (Message message : batch) receive(message);
  }

  @Override
  Object answer(String method, int[] args) throws Exception {
    return switch (method) {
      case "multicast" -> multicast(args[0], args[1], args[2]);
      case "counts" -> "{\"sent\":" + sent + ",\"delivered\":" + delivered.sum() + "}";
      case "roundTrips" -> roundTrips(args[0], args[1]);
      default -> throw new IllegalArgumentException(method);
    };
  }

  private double multicast(int warmUpMs, int measureMs, int bytes) throws Exception {
    byte[] payload = new byte[bytes];
    Arrays.fill(payload, FILL);
    Thread sender = new Thread(() -> {
      long count = 0;
      try {
        for (; running; count++) channel.send(new BytesMessage(null, payload));
      } catch (Throwable error) {
        fail(error);
      }
      sent += count;
    });
    running = true;
    sender.start();
    double perSecond = rate(warmUpMs, measureMs, delivered::sum);
    running = false;
    sender.join();
    return perSecond;
  }

  private String roundTrips(int warmUpMs, int measureMs) throws Exception {
    Address self = channel.getAddress();
    Address other = channel.getView().getMembers().stream().filter(m -> !m.equals(self)).findFirst().get();
    RequestOptions options = RequestOptions.SYNC();
    LongStream.Builder samples = LongStream.builder();
    long start = System.nanoTime();
    long from = start + warmUpMs * 1_000_000L;
    for (int calls = 0; start < from + measureMs * 1_000_000L; calls++) {
      dispatcher.callRemoteMethod(other, new MethodCall(ECHO, calls), options);
      long end = System.nanoTime();
      if (end >= from) samples.add(end - start);
      start = end;
    }
    long[] sorted = samples.build().sorted().toArray();
    return "{\"p50\":" + percentileMs(sorted, 50) + ",\"p99\":" + percentileMs(sorted, 99) + "}";
  }

  private static double percentileMs(long[] sortedNanos, int percent) {
    return sortedNanos[(int) Math.ceil(sortedNanos.length * percent / 100.0) - 1] / 1e6;
  }
}
