import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jgroups.JChannel;
import org.jgroups.conf.ConfiguratorFactory;
import org.jgroups.conf.ProtocolConfiguration;
import org.jgroups.conf.ProtocolStackConfigurator;

/** Makes channels from the stack files in the peers' own jars. */
final class Stacks {
  /**
   * An edit is "+LAYER" to add a layer on top, "-LAYER" to remove one, or "LAYER:option=value". Channels with
   * different indexes use different ports.
   */
  static JChannel channel(int index, String file, List<String> edits) throws Exception {
    var layers = new ArrayList<>(ConfiguratorFactory.getStackConfigurator(file).getProtocolStack());
    for (String edit : edits) apply(edit, layers);
    for (var layer : layers) placeOnLoopback(layer, index);
    return new JChannel(new ProtocolStackConfigurator() {
      public List<ProtocolConfiguration> getProtocolStack() {
        return layers;
      }

      public String getProtocolStackString() {
        return layers.toString();
      }
    });
  }

  private static void apply(String edit, List<ProtocolConfiguration> layers) {
    if (edit.startsWith("+")) {
      layers.add(new ProtocolConfiguration(edit.substring(1), new HashMap<>()));
    } else if (edit.startsWith("-")) {
      layers.remove(find(edit.substring(1), layers));
    } else {
      String[] parts = edit.split("[:=]", 3);
      find(parts[0], layers).getProperties().put(parts[1], parts[2]);
    }
  }

  private static ProtocolConfiguration find(String name, List<ProtocolConfiguration> layers) {
    return layers.stream()
        .filter(layer -> layer.getProtocolName().equals(name))
        .findFirst()
        .orElseThrow(() -> new IllegalArgumentException("The stack has no " + name + "."));
  }

  private static void placeOnLoopback(ProtocolConfiguration layer, int index) {
    // Failure detection listens 100 ports above the transport.
    String port = String.valueOf(7800 + 1000 * index);
    layer.getProperties().putAll(switch (layer.getProtocolName()) {
      case "TCP" -> Map.of("bind_addr", "127.0.0.1", "bind_port", port, "diag.enabled", "false");
      case "UDP" -> Map.of("bind_addr", "127.0.0.1", "mcast_port", port, "diag.enabled", "false");
      case "TCPPING" -> Map.of("initial_hosts", "127.0.0.1[" + port + "]");
      default -> Map.<String, String>of();
    });
  }
}
