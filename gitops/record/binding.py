"""What an environment is bound to and remembers, as it is kept in the store."""

from dataclasses import asdict, dataclass, field

from gitops.model.options import ClusterOptions, ForgeOptions
from gitops.model.ownership import Owner
from gitops.model.settings import HealthRule, Settings
from state.rows import Environment, Json


@dataclass(frozen=True, slots=True)
class Binding:
    repo: str  # without credentials
    identity: str  # of the repository, however it is spelt
    path: str
    target: str
    owner: str
    ref: str | None = None  # as given with --ref
    branch: str | None = None  # that a local checkout was on, when no --ref was given
    cluster: ClusterOptions = field(default_factory=ClusterOptions)
    cluster_identity: str | None = None
    forge: ForgeOptions = field(default_factory=ForgeOptions)  # as given; the rest is inferred each time
    web_url: str | None = None  # a format string for links to a file's line
    former_owners: tuple[str, ...] = ()
    verified: str | None = None  # the last commit whose signature was good
    settings: Settings = field(default_factory=Settings)  # the last that loaded, for healing while they do not

    @classmethod
    def of(cls, environment: Environment | None) -> "Binding | None":
        if environment is None or not (data := environment.binding):
            return None
        settings: Json = {
            name: tuple(item) if isinstance(item, list) else item for name, item in data["settings"].items()
        }
        settings["health"] = tuple(HealthRule(**rule) for rule in settings["health"])
        nested: Json = {
            "cluster": ClusterOptions(**data["cluster"]),
            "forge": ForgeOptions(**data["forge"]),
            "former_owners": tuple(data["former_owners"]),
            "settings": Settings(**settings),
        }
        return cls(**data | nested)

    def to_json(self) -> Json:
        return asdict(self)

    @property
    def as_owner(self) -> Owner:
        return Owner(self.owner)
