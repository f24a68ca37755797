"""Parses and compares Kubernetes CPU and memory quantities."""

import re
from decimal import Decimal

UNIT_MULTIPLIERS = {
    "m": Decimal("0.001"),
    "": Decimal(1),
    **{unit: Decimal(1000) ** power for power, unit in enumerate("kMGTPE", 1)},
    **{f"{unit}i": Decimal(1024) ** power for power, unit in enumerate("KMGTPE", 1)},
}


def is_above_limit(request: object, limit: object) -> bool:
    """Return whether `request` exceeds `limit`, or False if either is not a quantity."""
    request_value, limit_value = _parse_quantity(request), _parse_quantity(limit)
    return request_value is not None and limit_value is not None and request_value > limit_value


def _parse_quantity(quantity: object) -> Decimal | None:
    match = re.fullmatch(r"([0-9]*\.?[0-9]+)([A-Za-z]*)", str(quantity))
    return (
        Decimal(match[1]) * UNIT_MULTIPLIERS[match[2]]
        if match and match[2] in UNIT_MULTIPLIERS
        else None
    )
