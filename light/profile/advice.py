"""What to change, given what was measured."""

from collections.abc import Iterator

from light.profile.findings import Findings, GpuUse, Setting

_MOST_READERS = 64
_SPARE_MEMORY = 1.15  # of a trainer's peak
_SHARED_MEMORY = 0.45  # of a card; the rest is for the two CUDA contexts


def advise(findings: Findings) -> list[str]:
    """The steps to take, the most promising first."""
    bottleneck = findings.bottleneck
    if bottleneck == "fetch":
        steps = _slow_store(findings)
    elif bottleneck in findings.reader:
        steps = _busy_reader(findings)
    elif bottleneck == "communication":
        steps = _slow_link(findings)
    else:
        steps = _heavy_model(findings)
    return [*steps, *(_idle_card(findings.gpu) if findings.gpu else ())]


def _more_streams(setting: Setting) -> Iterator[str]:
    files = setting.files // setting.workers
    if (readers := min(4 * setting.readers, files, _MOST_READERS)) > setting.readers:
        yield f"Read more files at once: set data.readers to {readers}."
    elif files < _MOST_READERS:
        yield "Split the log into more files, and raise data.readers: each file is one stream."


def _slow_store(findings: Findings) -> Iterator[str]:
    yield from _more_streams(findings.setting)
    rates = sorted(rate for _, rate in findings.timeline)
    if rates[-1] > 4 * rates[len(rates) // 4]:
        yield "The store delivers in bursts. Set data.buffers to 16 to read further ahead."
    yield (
        f"Fetch fewer than {findings.fetched_bytes:,.0f} bytes an example: compress the log, "
        "or leave out the columns that the job does not use."
    )


def _busy_reader(findings: Findings) -> Iterator[str]:
    setting = findings.setting
    if findings.bottleneck == "hash":
        yield "Hash fewer ids: lower model.long, or the length of long lists."
    elif setting.format == "parquet":
        yield "Write the log with zstd or no compression, in row groups of many rows."
    else:
        yield "Store the log as Parquet, of which only the job's columns are unpacked."
        if findings.bottleneck == "inflate" and setting.format == "tfrecord":
            yield "If the store can deliver the bytes, store the log uncompressed."
    if findings.busy_cores > 0.8 * setting.cores:
        yield f"Give each worker more than its {setting.cores} cores: they are all busy."
    elif findings.bottleneck == "inflate":
        yield from _more_streams(setting)  # cores are idle, since a stream inflates on one


def _slow_link(findings: Findings) -> Iterator[str]:
    setting = findings.setting
    yield f"Exchange gradients less often: set train.batch_size to {4 * setting.batch_size}."
    yield "Put the workers on fewer hosts or a faster network, and check that none is slower."


def _heavy_model(findings: Findings) -> Iterator[str]:
    if findings.gpu:
        yield "Add cards and --workers, or try --mixed-precision."
    else:
        yield "Add cores, --workers or a GPU: the step is limited by arithmetic."
    if findings.bottleneck == "tables":
        yield "Look up less: lower model.dim, model.long or the length of long lists."
    else:
        sizes = "your network's size" if findings.setting.has_network else "model.hidden"
        sizes += "" if findings.setting.kind in ("coarse", "din") else " or model.long"
        yield f"Compute less: lower {sizes}. `light compare` shows what that costs in AUC."
    if findings.setting.batch_size < 1024 * findings.setting.workers:
        yield "Raise train.batch_size: small batches spend much of a step on starting its ops."


def _idle_card(gpu: GpuUse) -> Iterator[str]:
    needed = _SPARE_MEMORY * gpu.peak_mebibytes / gpu.mebibytes
    if gpu.busy is not None and gpu.busy < 0.5 and needed <= _SHARED_MEMORY:
        yield (
            f"The card is busy {gpu.busy:.0%} of the time. Run a second trainer on it, "
            f"each with --gpu-memory {max(needed, 0.4):.0%}."
        )
    if gpu.fallen_back:
        yield f"These ops fell back to the CPU: {', '.join(gpu.fallen_back)}."
