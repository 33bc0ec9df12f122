import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from kombu import Connection

from dashboard import environment
from dashboard.data_folder import DataFolder
from sessions_app.config.errors import SetupError


@pytest.fixture
def folder(tmp_path):
    return DataFolder(tmp_path)


@pytest.mark.parametrize(
    ("name", "value", "read"),
    [
        ("DATABASE_URL", "mysql://host/name", environment.sqlite_path),
        ("DATABASE_URL", "postgresql://me:a#b@host/name", environment.sqlite_path),
        ("DATABASE_URL", "postgresql://host", environment.sqlite_path),
        ("REDIS_URL", "localhost:6379", environment.redis_url),
        ("REDIS_URL", "redis://host?helth_check_interval=30", environment.redis_url),
        ("REDIS_URL", "redis://host?db=three", environment.redis_url),
        ("REDIS_URL", "redis://host/three", environment.redis_url),
        ("REDIS_URL", "redis://:pass/word@host", environment.redis_url),
        ("REDIS_URL", "redis://host?decode_responses=True", environment.redis_url),
        ("TURNWATCH_PUBLIC_URL", "example.com", environment.public_url),
        ("TURNWATCH_PUBLIC_URL", "https://example.com/turnwatch", environment.public_url),
        ("TURNWATCH_SECRET_KEY", "short", environment.secret_key),
    ],
)
def test_a_wrong_variable_is_refused_by_name(monkeypatch, folder, name, value, read):
    monkeypatch.setenv(name, value)
    with pytest.raises(SetupError, match=f"^{name}: "):
        read(folder)


def test_the_public_url_is_written_as_a_browser_writes_an_origin(monkeypatch, folder):
    monkeypatch.setenv("TURNWATCH_PUBLIC_URL", "https://Agents.example.com:443/")
    assert environment.public_url(folder) == "https://agents.example.com"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("unix:///run/r.sock", {"path": "/run/r.sock", "db": 0}),
        ("unix:///run/r.sock?db=3", {"path": "/run/r.sock", "db": 3}),
        ("unix:///run/r.sock?health_check_interval=30&password=x", {"db": 0, "password": "x"}),
        ("redis://host?db=3", {"host": "host", "db": 3}),
        ("redis://host/1?db=3&socket_timeout=5&protocol=3", {"db": 3}),
        ("redis://[::1]:7000?username=me&password=p%2Fs", {"host": "::1", "password": "p/s"}),
        ("rediss://host?health_check_interval=30&ssl_ca_certs=/a+b", {"ssl_ca_certs": "/a b"}),
        (
            "redis://:p%40ss@host:7000/2",
            {"host": "host", "port": 7000, "password": "p@ss", "db": 2},
        ),
    ],
)
def test_celery_is_sent_to_the_same_redis(url, expected):
    from kombu.transport.redis import Channel

    channel = Channel.__new__(Channel)
    channel.connection = Connection(environment.broker_url(url)).transport
    assert expected.items() <= channel._connparams().items()


def test_celery_checks_the_certificate_of_a_redis_behind_tls():
    assert Connection(environment.broker_url("rediss://host/0")).ssl["ssl_cert_reqs"].name == (
        "CERT_REQUIRED"
    )


def test_processes_that_start_together_agree_on_one_private_secret_key(folder):
    with ThreadPoolExecutor(8) as pool:
        [key] = set(pool.map(lambda _: folder.secret_key(), range(8)))
    assert len(key) >= 50
    assert stat.S_IMODE((folder.path / "secret_key").stat().st_mode) == 0o600


def test_a_folder_that_others_could_read_is_closed_to_them(monkeypatch, tmp_path):
    tmp_path.chmod(0o755)
    monkeypatch.setenv("TURNWATCH_DATA_DIR", str(tmp_path))
    assert stat.S_IMODE(DataFolder.open().path.stat().st_mode) == 0o700


def test_a_folder_that_all_users_share_is_refused_and_not_changed(monkeypatch, tmp_path):
    tmp_path.chmod(0o1777)
    monkeypatch.setenv("TURNWATCH_DATA_DIR", str(tmp_path))
    with pytest.raises(SetupError, match="shared by all users"):
        DataFolder.open()
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o1777


@pytest.mark.django_db
def test_pages_carry_the_content_security_policy(client):
    for path in ("/", "/admin/login/", "/no-such-page/"):
        assert client.get(path)["Content-Security-Policy"].startswith("default-src 'self';")


@pytest.mark.django_db
def test_healthz_is_open_under_any_host_name_and_fails_while_no_sweeper_runs(client):
    response = client.get("/healthz", headers={"host": "balancer.invalid"})
    assert response.status_code == 503
    assert response.json() == {"database": True, "redis": True, "sweeper": False}
    assert client.get("/", headers={"host": "balancer.invalid"}).status_code == 400
