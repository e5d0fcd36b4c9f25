"""All the topics as one class."""

from tplqueue_adapters.testing.contract._blobs import Blobs
from tplqueue_adapters.testing.contract._concurrency import Concurrency
from tplqueue_adapters.testing.contract._finders import Finders
from tplqueue_adapters.testing.contract._graphs import Graphs
from tplqueue_adapters.testing.contract._groups import Groups
from tplqueue_adapters.testing.contract._inserts import Inserts
from tplqueue_adapters.testing.contract._lifecycle import Lifecycle
from tplqueue_adapters.testing.contract._listings import Listings
from tplqueue_adapters.testing.contract._marks import Marks
from tplqueue_adapters.testing.contract._rows import Rows


class CacheContract(Graphs, Concurrency, Inserts, Marks, Blobs, Groups, Listings, Finders, Rows, Lifecycle):
    """Subclass this as `TestMyCache`, and override the fixture `cache`.

    Set `persistent = False` for a cache that lives inside one object, which no other process can reach.
    """
