"""What the engines' self-checks share: a job run on one device, with no second chances."""

from contextlib import closing

from warpmath.devices.base import Device
from warpmath.errors import CheckError
from warpmath.jobs.units import Job, Step, UnitTooLarge


def steps(job: Job, items: range, device: Device) -> list[Step]:
    """Those of all its units. Where the runner would redo a unit, this raises `CheckError`."""
    done: list[Step] = []
    with closing(job.worker(device)) as worker:
        while span := items[: worker.unit_size()]:
            try:
                done += [*worker.run(span, None)]
                items = items[len(span) :]
            except UnitTooLarge:
                require(len(span) > 1, "it reported more finds than there can be")
    is_sound = all(job.verify(find) for step in done for find in step.finds)
    require(is_sound, "it reported a find that is wrong")
    return done


def require(condition: bool, fault: str) -> None:
    if not condition:
        raise CheckError(fault)
