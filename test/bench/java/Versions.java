/** Prints, as JSON, the versions of Java and of the peers on the classpath. */
public class Versions {
  public static void main(String[] args) {
    String json = "{\"Java\":\"" + System.getProperty("java.version") + "\"";
    try {
      json += ",\"JGroups\":\"" + Class.forName("org.jgroups.Version").getField("description").get(null) + "\"";
      String raft = Class.forName("org.jgroups.raft.RaftHandle").getPackage().getImplementationVersion();
      json += ",\"jgroups-raft\":\"" + (raft == null ? "of unknown version" : raft) + "\"";
    } catch (ReflectiveOperationException | LinkageError absent) {
      // The caller reports what is not listed.
    }
    System.out.println(json + "}");
  }
}
