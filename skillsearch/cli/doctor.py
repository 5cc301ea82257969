"""The `doctor` command. It changes nothing and downloads nothing."""

import shlex
import shutil
import tempfile
from collections.abc import Iterator
from functools import partial

from skillsearch._util.paths import cache_folder
from skillsearch.cli.options import SERVICE_FLAGS, CommandParser, ServiceOptions, open_service
from skillsearch.cli.output import CommandResult, counted, say
from skillsearch.cli.setup import service_options
from skillsearch.errors import EmbedderError, SkillSearchError
from skillsearch.hosts.doctor import Doctor, Finding
from skillsearch.loading.hosts import HOSTS, Host


def doctor_command(parser: CommandParser) -> CommandResult:
    parser.add_json_option()
    parser.add_flag("--keyword", "do not check the model and the vectors")
    args = parser.parse()
    hosts = [host for host in HOSTS.values() if host.servers_file]
    by_host = {host.name: _examine(host, args.keyword) for host in hosts}
    by_host = {name: findings for name, findings in by_host.items() if findings}
    connected = list(by_host)
    if not connected:
        fix = f"skillsearch setup HOST, which is one of {', '.join(host.name for host in hosts)}"
        by_host[""] = [Finding("host", "fault", "no host is connected, for you or in this project", fix)]
    rows = [{"host": name or None, **finding._asdict()} for name, findings in by_host.items() for finding in findings]
    faults = sum(row["status"] == "fault" for row in rows)
    report = {"ok": not faults, "hosts": connected, "findings": rows}
    return CommandResult(report, partial(_show, by_host, faults), failed=bool(faults))


def _examine(host: Host, keyword: bool) -> list[Finding]:
    doctor = Doctor(host, SERVICE_FLAGS.values())
    findings = doctor.findings()
    checked = []
    for flags in doctor.entry_flags():
        try:
            options = service_options(flags)
            if options not in checked:
                checked.append(options)
                findings += _check_index(options._replace(keyword=options.keyword or keyword))
        except SkillSearchError as error:
            fix = f"mend the entry's flags, or type new ones after: skillsearch setup {host.name}"
            findings.append(Finding("index", "fault", str(error), fix))
    return list(dict.fromkeys(findings))


def _check_index(options: ServiceOptions) -> Iterator[Finding]:
    """Loading would bring the index up to date, so a copy of it is loaded."""
    from skillsearch.embedding.factory import open_embedder

    fix = shlex.join(["skillsearch", "index", *_as_typed(options).to_argv()])
    embedder = None
    if not options.keyword and (options.embedder, options.store) != ("default", "local"):
        # Opening them may download, or reach an address that a cloned project names.
        yield Finding("model", "unchecked", f"{options.embedder}, in the store {options.store}. To check it: {fix}")
    elif not options.keyword:
        try:
            embedder = open_embedder("default", cache_folder(), download=False)
            yield Finding("model", "ok", "the default model loads")
        except EmbedderError as error:
            yield Finding("model", "fault", str(error).removesuffix(". Run: skillsearch index"), fix)
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as copy,
        open_service(options, cache_dir=copy, embedder=embedder, store="local", progress=None) as service,
    ):
        for part in (service.index_folder.relative_to(service.cache_dir), "vectors", "examples"):
            if (cache_folder() / part).is_dir():
                shutil.copytree(cache_folder() / part, service.cache_dir / part)
        report = service.load(embed=False)
        if report.parsed:
            yield Finding("index", "fault", f"the index lacks {counted(report.parsed, 'new or changed skill')}", fix)
        elif service.lacks_vectors:
            yield Finding("index", "fault", "some vectors are missing, so it searches by keyword", fix)
        else:
            yield Finding("index", "ok", f"{counted(report.skills, 'skill')}, ready for {report.mode} search")


def _as_typed(options: ServiceOptions) -> ServiceOptions:
    """Without what the command would take by default."""
    defaults = service_options([])
    same = {field: None for field, value in options._asdict().items() if value == getattr(defaults, field)}
    return options._replace(**same)  # type: ignore[arg-type]


def _show(by_host: dict[str, list[Finding]], faults: int) -> None:
    for name, findings in by_host.items():
        if name:
            say(name)
        for finding in findings:
            say(f"  {finding.status:<9}  {finding.detail}")
            if finding.fix:
                say(f"{'':13}fix: {finding.fix}")
    say(f"Found {counted(faults, 'fault')}." if faults else "Found no fault.")
