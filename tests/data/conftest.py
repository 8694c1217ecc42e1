import pytest

from textmaxent.base.errors import naming_flags


@pytest.fixture(autouse=True)
def messages_name_flags(request):
    """These tests call the readers directly, and expect the messages that the commands would print."""
    if "python_messages" in request.node.name:
        yield
        return
    with naming_flags():
        yield
