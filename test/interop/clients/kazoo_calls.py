"""Makes a few calls with kazoo, and prints what they gave."""
import queue
import sys

from kazoo.client import KazooClient
from kazoo.exceptions import NoAuthError
from kazoo.security import make_digest_acl

owner = KazooClient(sys.argv[1], timeout=60, auth_data=[("digest", "alice:secret")])
guest = KazooClient(sys.argv[1], timeout=60)
owner.start(60)
guest.start(60)

print(owner.create("/kazoo/n-", b"one", sequence=True, ephemeral=True, makepath=True))
events = queue.Queue()
guest.sync("/")
print(guest.get_children("/kazoo", watch=events.put))
owner.create("/kazoo/private", acl=[make_digest_acl("alice", "secret", all=True)])
event = events.get()
print(event.type, event.path)
try:
    guest.get("/kazoo/private")
except NoAuthError:
    print("no auth")

transaction = owner.transaction()
transaction.set_data("/kazoo", b"changed")
transaction.check("/kazoo", 7)
transaction.delete("/kazoo/private")
print([type(result).__name__ for result in transaction.commit()])

with owner.Lock("/lock", "owner"):
    print(guest.Lock("/lock").acquire(blocking=False))

owner.stop()
guest.sync("/")
print(guest.get_children("/kazoo"))
guest.stop()
