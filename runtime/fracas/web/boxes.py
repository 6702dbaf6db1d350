"""Routes that only the fleet's console has."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends

from fracas.fleet.site import FleetSite
from fracas.web.gate import Admin, Viewer, site_of

TheFleet = Annotated[FleetSite, Depends(site_of)]

router = APIRouter(prefix="/api")


@router.get("/boxes")
def boxes(_: Viewer, fleet: TheFleet) -> list[dict[str, Any]]:
    return fleet.boxes()


@router.delete("/boxes", status_code=204)
def forget(name: str, visitor: Admin, fleet: TheFleet) -> None:
    fleet.roll.forget(name)
    fleet.ledger.note(visitor.name, "forgot the box", detail=name)
