import static org.apache.zookeeper.CreateMode.*;
import static org.apache.zookeeper.ZooDefs.Ids.OPEN_ACL_UNSAFE;

import java.lang.reflect.*;
import java.util.*;
import java.util.concurrent.*;
import org.apache.zookeeper.*;
import org.apache.zookeeper.Watcher.WatcherType;
import org.apache.zookeeper.data.Stat;

/** Makes the newer calls of Apache's own client, and prints every result and event. */
public class StockCalls {
  static final BlockingQueue<String> states = new LinkedBlockingQueue<>();
  static final Queue<String> events = new ConcurrentLinkedQueue<>();
  static ZooKeeper client;

  public static void main(String[] args) throws Exception {
    ZooKeeper other = new ZooKeeper(args[0], 60_000, event -> {});
    client = new ZooKeeper(args[0], 60_000, event -> states.add(event.getState().name()));
    System.out.println(states.take());

    Stat stat = new Stat();
    show("create", () -> client.create("/w", "abc".getBytes(), OPEN_ACL_UNSAFE, PERSISTENT, stat) + describe(stat));
    Watcher persistent = watcher("persistent"), recursive = watcher("recursive");
    show("create child", () -> client.create("/w/tree", null, OPEN_ACL_UNSAFE, PERSISTENT));
    client.addWatch("/w", persistent, AddWatchMode.PERSISTENT);
    client.addWatch("/w/tree", recursive, AddWatchMode.PERSISTENT_RECURSIVE);
    show("sequential", () -> client.create("/w/tree/n-", null, OPEN_ACL_UNSAFE, EPHEMERAL_SEQUENTIAL, stat) + describe(stat));
    show("container", () -> client.create("/w/box", null, OPEN_ACL_UNSAFE, CONTAINER, stat) + describe(stat));
    show("setData", () -> describe(client.setData("/w", null, 0)));
    show("multiRead", () -> client
        .multi(List.of(Op.getData("/w"), Op.getData("/missing"), Op.getChildren("/w/tree")))
        .stream().map(StockCalls::describe).toList());
    show("getEphemerals", () -> client.getEphemerals("/w"));
    show("getAllChildrenNumber", () -> client.getAllChildrenNumber("/w"));

    Watcher once = watcher("once");
    client.getData("/w/box", once, null);
    for (int round = 0; round < 2; round++)
      show("removeWatches", () -> { client.removeAllWatches("/w/box", WatcherType.Data, false); return "done"; });
    show("states so far", () -> states);

    client.getData("/w/box", once, null);
    client.exists("/later", once);
    dropConnection();
    System.out.println(states.take() + " " + states.take());
    sync(client);
    other.delete("/w/box", -1);
    other.create("/later", null, OPEN_ACL_UNSAFE, PERSISTENT);
    other.create("/w/tree/deep", null, OPEN_ACL_UNSAFE, PERSISTENT);
    show("after the reconnect", () -> states);
    System.exit(0);
  }

  /** The client of 3.8.0 has no public call for this. */
  static void dropConnection() throws Exception {
    Object socket = field(field(field(client, "cnxn"), "sendThread"), "clientCnxnSocket");
    Method close = socket.getClass().getDeclaredMethod("testableCloseSocket");
    close.setAccessible(true);
    close.invoke(socket);
    // It notices only when it has something to send.
    client.sync("/", (code, path, context) -> {}, null);
  }

  static Object field(Object owner, String name) throws Exception {
    Field field = owner.getClass().getDeclaredField(name);
    field.setAccessible(true);
    return field.get(owner);
  }

  static Watcher watcher(String name) {
    return event -> {
      if (event.getPath() != null) events.add(name + " " + event.getType() + " " + event.getPath());
    };
  }

  static void show(String name, Callable<Object> call) throws Exception {
    Object result;
    try {
      result = call.call();
    } catch (KeeperException refusal) {
      result = refusal.code();
    }
    sync(client);
    System.out.println(name + ": " + result + " " + events);
    events.clear();
  }

  /** The callback runs on the thread of the watchers, after every earlier event. */
  static void sync(ZooKeeper client) throws Exception {
    CountDownLatch done = new CountDownLatch(1);
    client.sync("/", (code, path, context) -> done.countDown(), null);
    done.await();
  }

  static String describe(Stat stat) {
    return " version " + stat.getVersion() + " cversion " + stat.getCversion() + " length " + stat.getDataLength()
        + " children " + stat.getNumChildren() + " owned " + (stat.getEphemeralOwner() == client.getSessionId());
  }

  static String describe(OpResult result) {
    if (result instanceof OpResult.ErrorResult error) return "type " + error.getType() + " error " + error.getErr();
    if (result instanceof OpResult.GetDataResult data) return "data" + describe(data.getStat());
    return "children " + ((OpResult.GetChildrenResult) result).getChildren();
  }
}
