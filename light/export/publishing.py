"""Adds an export to a model folder, once it has passed its check."""

from light.data.stores import atomic
from light.data.stores.paths import AnyPlace
from light.export import versions
from light.export.manifest import PATH, Manifest
from light.export.saving import save
from light.export.skew import check_skew
from light.models import ClickModel


def publish(model: ClickModel, manifest: Manifest, folder: AnyPlace) -> AnyPlace:
    """Adds the model to `folder` as its next version, unless it is already its last one."""
    originals = [v for v in atomic.numbered(folder) if not (v / versions.COPY_OF).exists()]
    for last in originals[-1:]:
        if (last / PATH).exists():
            published = Manifest.read(last)  # type: ignore[arg-type]
            if (published.run, published.epoch) == (manifest.run, manifest.epoch):
                return last
    version = atomic.next_numbered(folder)
    with atomic.staged(version, folder.parent) as path:
        save(model, manifest, path)
        check_skew(model, manifest, path)
    return version
