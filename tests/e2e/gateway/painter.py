"""A kopf operator that labels each Widget with its colour. Its watches are short, so that some are local."""

import kopf


@kopf.on.startup()
def configure(settings, **_):
    settings.watching.server_timeout = 2


@kopf.on.create("kopf.example.com", "v1", "widgets")
@kopf.on.update("kopf.example.com", "v1", "widgets")
def paint(spec, patch, **_):
    patch.metadata.labels["painted"] = spec["colour"]


@kopf.on.delete("kopf.example.com", "v1", "widgets")
def clean_up(logger, **_):
    logger.info("cleaned up")
