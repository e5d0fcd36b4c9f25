import pytest

from tplqueue import Kernel


@pytest.fixture(params=["json", "xml"])
def serializer(request):
    return Kernel().serializer(request.param)


@pytest.fixture
def json():
    return Kernel().serializer("json")


@pytest.fixture
def xml():
    return Kernel().serializer("xml")
