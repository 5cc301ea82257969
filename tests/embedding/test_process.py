"""What an embedder may do to the process that it runs in."""

import os

import pytest

LOCAL = ["default", "sentence-transformers:all-MiniLM-L6-v2"]


def test_opening_imports_nothing_heavy_and_a_query_only_the_runtime(run_python):
    output = run_python("""
        heavy = {"onnxruntime", "onnx", "huggingface_hub", "filelock", "regex", "torch"}
        encoder = open_embedder("default", cache)
        print(heavy & set(sys.modules))
        encoder.embed_query("hello")
        print(heavy & set(sys.modules))
    """)
    assert output.splitlines() == ["set()", "{'onnxruntime'}"]


def test_the_runtimes_telemetry_is_off_and_the_environment_is_left_as_it_was(run_python, own_home, monkeypatch):
    for name in ("ORT_DISABLE_TELEMETRY", "XDG_CACHE_HOME", "CI", "GITHUB_ACTIONS"):  # it is also off in CI
        monkeypatch.delenv(name, raising=False)
    run_python("""
        before = dict(os.environ)
        open_embedder("default", cache).embed_documents(["hello"] * 8)
        assert dict(os.environ) == before
    """)
    assert list(own_home.rglob("*")) == []  # with telemetry on, a device id and an event queue appear here


def test_no_thread_spins_when_idle(run_python):
    output = run_python("""
        encoder = open_embedder("default", cache)
        encoder.embed_query("hello")
        time.sleep(0.5)
        encoder.embed_query("hello")
        before = time.process_time()
        time.sleep(0.3)
        print(time.process_time() - before)
    """)
    assert float(output) < 0.02


@pytest.mark.parametrize(("spec", "delay"), [*((LOCAL[0], delay) for delay in (0, 0.02, 0.05, 0.3)), (LOCAL[1], 0.3)])
def test_the_process_exits_cleanly_while_daemon_threads_embed(run_python, spec, delay):
    output = run_python(f"""
        class SlowToFinalise:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)  # time for a thread to come back from native code

        sys.modules["slow"] = SlowToFinalise()
        embedder = open_embedder({spec!r}, cache)
        for texts in (["hello"], ["hello " * 200] * 64):
            work = lambda texts: [embedder.embed_documents(texts) for _ in range(10**6)]
            threading.Thread(target=work, args=[texts], daemon=True).start()
        time.sleep({delay})
        print("leaving")
    """)
    assert output == "leaving\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform does not fork")
@pytest.mark.parametrize("spec", LOCAL)
def test_a_forked_child_embeds_and_exits_while_the_parent_is_busy(run_python, spec):
    output = run_python(f"""
        import signal
        from skillsearch._util import process
        embedder = open_embedder({spec!r}, cache)
        texts = ["hello " * 50] * 8
        expected = embedder.embed_query(texts[0]), embedder.embed_documents(texts)
        busy = threading.Thread(target=embedder.embed_documents, args=[texts], daemon=True)
        busy.start()
        while busy.is_alive() and not process._active_threads:
            time.sleep(0.001)
        child = os.fork()
        if not child:
            signal.alarm(120)
            assert abs(embedder.embed_query(texts[0]) - expected[0]).max() < 1e-5
            assert abs(embedder.embed_documents(texts) - expected[1]).max() < 1e-5
            sys.exit()
        print(os.waitpid(child, 0)[1])
    """)
    assert output == "0\n"
