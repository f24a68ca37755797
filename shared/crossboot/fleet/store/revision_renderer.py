"""Renders a revision for one cluster."""

from crossboot.cluster import ClusterInfo
from crossboot.errors import Diagnostic, InvalidInputError, PermanentError
from crossboot.fleet.store.models import ClusterRecord
from crossboot.fleet.store.revisions import Revision
from crossboot.hub.rendering import ChildRenderer
from crossboot.reasons import Reason
from crossboot.render.graph import StepGraph, render_graph
from crossboot.render.parser import ParsedDocument, parse_documents


class RevisionRenderer:
    def __init__(self, revision: Revision) -> None:
        self.revision = revision
        # The empty name is the profile of a child to which only its hub's documents apply.
        self._documents_by_profile: dict[str, list[ParsedDocument]] = {"": []}

    def render_record(self, record: ClusterRecord) -> StepGraph:
        """Render the record's profile from its stored attributes, without its hub's documents."""
        child_renderer = ChildRenderer(record.parent, None) if record.parent else None
        return self.render_profile(record.spec.profile, record.cluster_info, child_renderer)

    def render_profile(
        self,
        profile_name: str | None,
        cluster_info: ClusterInfo,
        child_renderer: ChildRenderer | None = None,
    ) -> StepGraph:
        profile = self.revision.fleet.find_profile(profile_name)
        if profile_name and profile is None:
            message = f"revision {self.revision.id} has no profile {profile_name}"
            raise PermanentError(Reason.NO_PROFILE, message)
        is_hub, defaults = bool(profile and profile.hub), self.revision.effective_defaults
        try:
            documents = self.parse_profile(profile_name or "")
            if child_renderer:
                return child_renderer.render_child(documents, cluster_info, defaults, is_hub=is_hub)
            return render_graph(documents, cluster_info, is_hub=is_hub, defaults=defaults)
        except InvalidInputError as error:
            raise error.to_permanent_error() from None

    def parse_profile(self, profile_name: str) -> list[ParsedDocument]:
        if profile_name not in self._documents_by_profile:
            diagnostics: list[Diagnostic] = []
            documents = (stored.to_document() for stored in self.revision.profiles[profile_name])
            parsed_documents = parse_documents(documents, diagnostics)
            if diagnostics:
                raise InvalidInputError(diagnostics)
            self._documents_by_profile[profile_name] = parsed_documents
        return self._documents_by_profile[profile_name]
