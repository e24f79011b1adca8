<!-- The ready stack "tcp", with one more layer on top. -->
<config extends="tcp">
  <LAMPORT start="${start:100}" />
</config>
