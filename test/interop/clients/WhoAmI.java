import java.util.concurrent.*;
import org.apache.zookeeper.*;

/** Connects as its system properties say, and prints who the server takes it for and what that lets it do. */
public class WhoAmI {
  public static void main(String[] args) throws Exception {
    BlockingQueue<String> states = new LinkedBlockingQueue<>();
    ZooKeeper client = new ZooKeeper(args[0], 60_000, event -> states.add(event.getState().name()));
    states.take();
    if (System.getProperty("java.security.auth.login.config") != null) {
      String outcome = states.take();
      System.out.println(outcome.equals("SaslAuthenticated") ? "accepted" : "refused");
      if (!outcome.equals("SaslAuthenticated")) System.exit(0);
    }
    client.whoAmI().stream().map(info -> info.getAuthScheme() + " " + info.getUser()).sorted().forEach(System.out::println);
    client.create("/mine", "secret".getBytes(), ZooDefs.Ids.CREATOR_ALL_ACL, CreateMode.PERSISTENT);
    client.getACL("/mine", null).forEach(entry -> System.out.println("acl " + entry.getId().getScheme() + " " + entry.getId().getId()));
    System.out.println(new String(client.getData("/mine", false, null)));
    System.exit(0);
  }
}
