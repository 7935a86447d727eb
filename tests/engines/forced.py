"""Zones and prefixes at sizes that would not get them."""

from unittest import mock

from knnfast._engines import codes, prefix, samples, scan, zones


def forced(zone_count=0, length=0):
    """Give every screened scan so many zones, and a prefix of this length."""

    def encode(points, metric, workers, queries):
        made = codes._encoded(points, metric, workers)
        if length:
            sample = samples.codes_at(made.tiled, samples.sampled_rows(len(points), 100))
            mean = sample.mean(axis=0).round()
            axes = prefix.principal_axes(sample - mean, length - 1)
            prefix.add_prefix(made, len(points), sample - mean, mean, axes, workers)
        if zone_count:
            zones.add_zones(made, len(points), zone_count, workers)
        return made

    return mock.patch.object(scan, "encode", encode)
