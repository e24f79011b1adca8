// A service registry. Instances are members, and each lists itself for as long as it lives. The watcher is only a client.
// Start some instances: node examples/service-registry.js serve api/one http://10.0.0.1:8080
// And a watcher:        node examples/service-registry.js watch 127.0.0.1:7800
import { Channel, Client, ReplicatedMap } from 'quorate';

const CLUSTER = 'service-registry';

async function serve(name, url) {
  const channel = await Channel.open();
  await channel.connect(CLUSTER);
  await channel.ready();
  const services = new ReplicatedMap(channel, 'services');
  const register = () => services.set(name, url, { ephemeral: true });
  // An entry ends with its session, and a member that was cut off for long gets a new one.
  channel.on('session', (session) => session && register().catch(console.error));
  await register();
  console.log(`${name} is registered, at port ${channel.status().self.address.port}`);
  for (const signal of ['SIGINT', 'SIGTERM'])
    process.once(signal, () => channel.close().then(() => process.exit()));
}

/** Prints what is there, and then every change since, with no gap. */
async function follow(services) {
  let page = await services.list();
  const from = page.revision;
  for (; ; page = await services.list({ after: page.entries.at(-1).key })) {
    for (const { key, value } of page.entries) console.log(`${key} is at ${value}`);
    if (!page.more) break;
  }
  for await (const { key, value } of services.watch({ from }))
    console.log(value ? `${key} is at ${value}` : `${key} has gone`);
}

async function watch(addresses) {
  const services = new ReplicatedMap(await Client.connect(addresses, { cluster: CLUSTER }), 'services');
  for (;;) {
    await follow(services).catch((error) => {
      if (error.code !== 'COMPACTED') throw error;
      console.log('Some changes were missed. These are the services now:');
    });
  }
}

const [command, ...words] = process.argv.slice(2);
if (command === 'serve' && words.length === 2) await serve(...words);
else if (command === 'watch' && words.length === 1) await watch(...words);
else console.error('Usage: service-registry.js serve NAME URL, or service-registry.js watch HOST:PORT');
