import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.*;
import org.apache.curator.framework.*;
import org.apache.curator.framework.recipes.atomic.*;
import org.apache.curator.framework.recipes.barriers.*;
import org.apache.curator.framework.recipes.cache.*;
import org.apache.curator.framework.recipes.leader.*;
import org.apache.curator.framework.recipes.locks.*;
import org.apache.curator.framework.recipes.nodes.*;
import org.apache.curator.retry.RetryForever;
import org.apache.zookeeper.CreateMode;

/** Runs Curator's recipes on three clients, and prints what each showed. A wait that never ends is the test's failure. */
@SuppressWarnings("deprecation")
public class Recipes {
  interface Work {
    void run(CuratorFramework client) throws Exception;
  }

  static final List<CuratorFramework> clients = new ArrayList<>();
  static final ExecutorService threads = Executors.newCachedThreadPool();
  static CuratorFramework a, b;

  public static void main(String[] args) {
    try {
      // One client on each server, so that one of them loses its server with the leader.
      for (String server : args[0].split(",")) clients.add(connect(server, args[0]));
      a = clients.get(0);
      b = clients.get(1);
      if (args[1].equals("calm")) calm();
      else acrossAKill();
      System.exit(0);
    } catch (Throwable failure) {
      failure.printStackTrace();
      System.exit(1);
    }
  }

  static CuratorFramework connect(String first, String all) throws Exception {
    CuratorFramework client = CuratorFrameworkFactory.newClient(first, 60_000, 30_000, new RetryForever(50));
    client.start();
    client.blockUntilConnected();
    // Curator learns of the other servers from /zookeeper/config.
    until(() -> client.getZookeeperClient().getCurrentConnectionString().split(",").length == all.split(",").length);
    return client;
  }

  static void calm() throws Exception {
    Turns turns = new Turns();
    finish(onEach(client -> { for (int round = 0; round < 10; round++) turns.take(client); }));
    say("mutex", "turns", turns.taken, "overlaps", turns.overlaps);
    readWriteLock();
    latch();
    selector();
    counter();
    barriers();
    caches();
    persistentNode();
  }

  static class Turns {
    final AtomicInteger inside = new AtomicInteger(), taken = new AtomicInteger(), overlaps = new AtomicInteger();

    void take(CuratorFramework client) throws Exception {
      InterProcessMutex mutex = new InterProcessMutex(client, "/mutex");
      mutex.acquire();
      if (inside.incrementAndGet() > 1) overlaps.incrementAndGet();
      client.checkExists().forPath("/mutex");
      taken.incrementAndGet();
      inside.decrementAndGet();
      mutex.release();
    }
  }

  static void readWriteLock() throws Exception {
    InterProcessReadWriteLock ofA = new InterProcessReadWriteLock(a, "/rw"), ofB = new InterProcessReadWriteLock(b, "/rw");
    ofA.readLock().acquire();
    ofB.readLock().acquire();
    ofB.readLock().release();
    boolean writeBesideRead = ofB.writeLock().acquire(50, MILLISECONDS);
    ofA.readLock().release();
    ofB.writeLock().acquire();
    say("read-write lock", "write beside read", writeBesideRead, "read beside write", ofA.readLock().acquire(50, MILLISECONDS));
  }

  static List<LeaderLatch> startLatches() throws Exception {
    List<LeaderLatch> latches = new ArrayList<>();
    for (CuratorFramework client : clients) {
      LeaderLatch latch = new LeaderLatch(client, "/latch", "client" + latches.size());
      latch.start();
      until(() -> latch.getOurPath() != null);
      latches.add(latch);
    }
    return latches;
  }

  static void latch() throws Exception {
    List<LeaderLatch> latches = startLatches();
    List<Object> leaders = new ArrayList<>();
    for (LeaderLatch latch : latches) {
      latch.await();
      leaders.add(latches.stream().filter(LeaderLatch::hasLeadership).map(LeaderLatch::getId).toList());
      latch.close();
    }
    say("latch", leaders);
  }

  static void selector() throws Exception {
    AtomicInteger leading = new AtomicInteger(), most = new AtomicInteger();
    CountDownLatch terms = new CountDownLatch(clients.size());
    for (CuratorFramework client : clients) {
      new LeaderSelector(client, "/selector", new LeaderSelectorListenerAdapter() {
        public void takeLeadership(CuratorFramework leader) throws Exception {
          most.accumulateAndGet(leading.incrementAndGet(), Math::max);
          leader.checkExists().forPath("/selector");
          leading.decrementAndGet();
          terms.countDown();
        }
      }).start();
    }
    terms.await();
    say("selector", "leaders at once", most);
  }

  static void counter() throws Exception {
    Set<Long> values = ConcurrentHashMap.newKeySet();
    finish(onEach(client -> {
      DistributedAtomicLong counter = new DistributedAtomicLong(client, "/counter", new RetryForever(1));
      for (int round = 0; round < 10; round++) values.add(counter.increment().postValue());
    }));
    say("counter", "distinct", values.size(), "highest", Collections.max(values));
  }

  static void barriers() throws Exception {
    new DistributedBarrier(a, "/barrier").setBarrier();
    catchUp(b);
    DistributedBarrier barrier = new DistributedBarrier(b, "/barrier");
    boolean passedEarly = barrier.waitOnBarrier(50, MILLISECONDS);
    new DistributedBarrier(a, "/barrier").removeBarrier();
    barrier.waitOnBarrier();
    say("barrier", "passed early", passedEarly);

    CountDownLatch entered = new CountDownLatch(clients.size());
    AtomicInteger arrived = new AtomicInteger();
    Set<Integer> seen = ConcurrentHashMap.newKeySet();
    finish(onEach(client -> {
      DistributedDoubleBarrier both = new DistributedDoubleBarrier(client, "/double", clients.size());
      arrived.incrementAndGet();
      both.enter();
      seen.add(arrived.get());
      // A member that leaves at once can take its node away before another has counted it.
      entered.countDown();
      entered.await();
      both.leave();
    }));
    say("double barrier", "arrived on entry", seen);
  }

  static void caches() throws Exception {
    a.create().forPath("/cached");
    catchUp(b);
    CuratorCache curator = CuratorCache.build(b, "/cached");
    TreeCache tree = new TreeCache(b, "/cached");
    PathChildrenCache children = new PathChildrenCache(b, "/cached", true);
    NodeCache node = new NodeCache(b, "/cached/x");
    curator.start();
    tree.start();
    children.start();
    node.start();
    List<Callable<ChildData>> views = List.of(
        () -> curator.get("/cached/x").orElse(null),
        () -> tree.getCurrentData("/cached/x"),
        () -> children.getCurrentData("/cached/x"),
        node::getCurrentData);

    a.create().forPath("/cached/x", "one".getBytes());
    for (Callable<ChildData> view : views) until(() -> textOf(view.call()).equals("one"));
    a.setData().forPath("/cached/x", "two".getBytes());
    for (Callable<ChildData> view : views) until(() -> textOf(view.call()).equals("two"));
    List<Integer> versions = new ArrayList<>();
    for (Callable<ChildData> view : views) versions.add(view.call().getStat().getVersion());
    a.delete().forPath("/cached/x");
    for (Callable<ChildData> view : views) until(() -> view.call() == null);
    say("caches", "versions", versions);
  }

  static PersistentNode startNode(CuratorFramework client, String path) throws Exception {
    PersistentNode node = new PersistentNode(client, CreateMode.EPHEMERAL, false, path, "here".getBytes());
    node.start();
    until(() -> node.getActualPath() != null);
    return node;
  }

  static void persistentNode() throws Exception {
    PersistentNode node = startNode(a, "/present");
    b.delete().forPath("/present");
    until(() -> b.checkExists().forPath("/present") != null);
    String data = new String(b.getData().forPath("/present"));
    node.close();
    catchUp(b);
    say("persistent node", "came back with", data, "after close", b.checkExists().forPath("/present"));
  }

  static void acrossAKill() throws Exception {
    List<Long> sessions = sessions();
    List<LeaderLatch> latches = startLatches();
    List<CuratorCache> caches = new ArrayList<>();
    List<Long> births = new ArrayList<>();
    for (CuratorFramework client : clients) {
      startNode(client, "/member" + caches.size());
      births.add(client.checkExists().forPath("/member" + caches.size()).getCzxid());
      caches.add(CuratorCache.build(client, "/news"));
    }
    caches.forEach(CuratorCache::start);

    Turns turns = new Turns();
    AtomicBoolean isKilled = new AtomicBoolean();
    List<Future<?>> workers = onEach(client -> {
      while (!isKilled.get()) turns.take(client);
      for (int round = 0; round < 5; round++) turns.take(client);
    });
    until(() -> turns.taken.get() >= 10);
    say("waiting for the kill");
    System.in.read();
    isKilled.set(true);
    finish(workers);
    say("mutex", "overlaps", turns.overlaps);

    a.create().forPath("/news", "after".getBytes());
    for (CuratorCache cache : caches) until(() -> textOf(cache.get("/news").orElse(null)).equals("after"));
    until(() -> latches.stream().filter(LeaderLatch::hasLeadership).count() == 1);
    List<Long> birthsNow = new ArrayList<>();
    for (int place = 0; place < clients.size(); place++) birthsNow.add(a.checkExists().forPath("/member" + place).getCzxid());
    say("same sessions", sessions.equals(sessions()), "same ephemeral nodes", births.equals(birthsNow));
  }

  static List<Long> sessions() throws Exception {
    List<Long> ids = new ArrayList<>();
    for (CuratorFramework client : clients) ids.add(client.getZookeeperClient().getZooKeeper().getSessionId());
    return ids;
  }

  /** A write is answered only once its server has all that came before. */
  static void catchUp(CuratorFramework client) throws Exception {
    client.setData().forPath("/", new byte[0]);
  }

  static String textOf(ChildData child) {
    return child == null ? "" : new String(child.getData());
  }

  static List<Future<?>> onEach(Work work) {
    List<Future<?>> futures = new ArrayList<>();
    for (CuratorFramework client : clients) futures.add(threads.submit(() -> { work.run(client); return null; }));
    return futures;
  }

  static void finish(List<Future<?>> futures) throws Exception {
    for (Future<?> future : futures) future.get();
  }

  static void until(Callable<Boolean> condition) throws Exception {
    while (!condition.call()) Thread.sleep(10);
  }

  static void say(Object... words) {
    System.out.println(String.join(" ", Arrays.stream(words).map(String::valueOf).toList()));
  }
}
