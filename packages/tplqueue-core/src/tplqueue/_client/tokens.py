"""What a token holds for the runs that clients have stored with it."""

import contextlib
from collections.abc import Iterable

import attrs

from tplqueue._client.admin import Admin, cancel_if_there
from tplqueue._frontend.token import CancelToken, callbacks_of
from tplqueue.contracts.cache import Cache
from tplqueue.contracts.errors import CacheError


@attrs.frozen
class _Cancel:
    client: Admin
    run_id: str

    def __call__(self) -> None:
        cancel_if_there(self.client, self.run_id)


def obey(token: CancelToken, run_ids: Iterable[str], cache: Cache, client: Admin) -> None:
    """Have a token cancel stored runs. Nobody tells a client of their ends, so now and then it looks for them."""
    for run_id in run_ids:
        callbacks_of(token).add(_Cancel(client, run_id))
    with contextlib.suppress(CacheError):  # the runs are stored, and an error now would invite storing them again
        callbacks_of(token).sweep(lambda held: _spent([each for each in held if type(each) is _Cancel], cache, client))


def _spent(held: list[_Cancel], cache: Cache, own: Admin) -> list[_Cancel]:
    with cache.transaction() as transaction:
        roots = transaction.get([(run_id, 0) for run_id in {each.run_id for each in held}], lock=False)
    ended = {root.run_id: root.finished_at is not None for root in roots}
    # A run that is missing has been deleted, unless it is another client's, which may have another cache.
    return [each for each in held if ended.get(each.run_id, each.client is own)]
