<!-- Replicated state for members that come and go: in memory or, with data_dir, on the disk of one host. The first layer is the bottom one. -->
<config>
  <TCP bind_addr="${bind_addr:127.0.0.1}"
       bind_port="${bind_port}"
       port_range="${port_range:63}"
       external_addr="${external_addr}"
       external_port="${external_port}"
       allow_insecure="${allow_insecure:false}" />
  <TCPPING initial_hosts="${hosts}" />
  <MERGE />
  <FD_SOCK />
  <FD_ALL />
  <VERIFY_SUSPECT />
  <NAKACK />
  <UNICAST />
  <GMS />
  <FRAG />
  <STATE_TRANSFER />
  <RAFT storage="memory"
        data_dir="${data_dir}"
        max_log_size="4M"
        learner="${learner:false}"
        never_found="${never_found:false}" />
  <PRIMARY min_members="${min_members}" on_quorum_loss="${on_quorum_loss:recover}" />
  <REPLICA />
</config>
