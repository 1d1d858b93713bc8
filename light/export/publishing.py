"""Adds an export to a model folder, once it has passed its check."""

from light.data.stores import AnyPath, atomic, paths
from light.export import versions
from light.export.manifest import PATH, Manifest
from light.export.saving import save
from light.export.skew import check_skew
from light.models import ClickModel


def publish(model: ClickModel, manifest: Manifest, folder: AnyPath) -> str:
    """Adds the model to `folder` as its next version, unless it is already its last one."""
    present = paths.numbered(folder)
    originals = [v for v in present if not paths.exists(paths.join(v, versions.COPY_OF))]
    for last in originals[-1:]:
        if paths.exists(paths.join(last, PATH)):
            published = Manifest.read(last)
            if (published.run, published.epoch) == (manifest.run, manifest.epoch):
                return last
    version = paths.next_numbered(folder)
    with atomic.staged(version, paths.parent(folder)) as path:
        save(model, manifest, path)
        check_skew(model, manifest, path)
    return version
