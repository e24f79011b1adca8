<!-- Views, reliable messages, and replicated state on the disks of a majority. The first layer is the bottom one. -->
<config>
  <TCP bind_addr="${bind_addr:127.0.0.1}"
       bind_port="${bind_port}"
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
  <RAFT members="${members:A,B,C}" data_dir="${data_dir}" learner="${learner:false}" never_found="${never_found:false}" />
  <REPLICA />
</config>
