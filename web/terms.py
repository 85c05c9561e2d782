"""What the dashboard says of acts and alerts."""

# What an act did, to stand between who made it and whom it concerns.
DEEDS = {
    "acknowledge": "acknowledged an alert at",
    "snooze": "snoozed an alert at",
    "accept": "accepted a new level at",
    "maintenance": "set maintenance for",
    "close": "closed",
    "reopen": "reopened",
    "retire": "retired",
    "replace": "replaced",
}

# What an alert means, by its measure.
ALERT_HINTS = {
    "rejection_rate": "More people are being turned away. Check the sensor and any recent update.",
    "fta": "More tries get no usable image. Check for dirt, damage or a change of light.",
    "fallback_rate": "People are using a card or PIN instead. The reader may be dead.",
    "time": "Each person takes longer, so queues may grow.",
    "score": "Match scores have shifted, as after an update. Rejections or security may follow.",
    "unreachable": "It cannot be polled. Check the power, the network and the login.",
    "sync": "Check that sync is running at the site, and that it can reach the hub.",
    "silence": "Nothing is arriving. Check the power and the network, or mark it as closed.",
}
