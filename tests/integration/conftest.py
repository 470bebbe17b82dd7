from pathlib import Path

import httpx
import pytest

from tests.integration.servers import GRPC_PORT, free_port, serving

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def phoenix(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("phoenix"), free_port()
    settings = {
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_PORT": str(port),
        "PHOENIX_GRPC_PORT": str(GRPC_PORT),
        "PHOENIX_WORKING_DIR": str(folder),
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
        "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
    }
    command = [HERE.parents[1] / ".venv-phoenix/bin/python", HERE / "serve_phoenix.py", "serve"]
    url = f"http://127.0.0.1:{port}"
    with serving(command, f"{url}/healthz", folder, settings), httpx.Client(base_url=url, timeout=60) as api:
        yield api
