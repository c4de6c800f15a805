"""The stand-in's artifacts. In a collection, the same content is one version, and an alias names one version."""

from tests.tracking.stand_in_runs import ENTITY, RunRecords


class Records(RunRecords):
    def __init__(self, url):
        super().__init__(url)
        self.artifacts, self.aliases = [], {}

    def file(self, collection, alias, name):
        return self.blobs[f"/artifacts/{self.aliases[collection, alias]}/{name}"]

    def delete_run(self, run):
        """With the artifacts that it made. Its id stays taken."""
        self.deleted.add(self.runs.pop(run["name"])["name"])
        for artifact in self.artifacts:
            if artifact["runName"] == run["name"]:
                artifact["state"] = "DELETED"
                self.aliases = {key: at for key, at in self.aliases.items() if at != artifact["id"]}

    def ArtifactType(self, _):
        return {"project": {"artifact": None}}

    def CreateArtifact(self, variables):
        new = variables["input"]
        identity = {key: new[key] for key in ("artifactCollectionName", "digest")}
        same = (
            one for one in self.artifacts if identity.items() <= one.items() and one["state"] != "DELETED"
        )
        if not (artifact := next(same, None)):
            self.artifacts.append(
                artifact := new | {"id": str(len(self.artifacts)), "state": "PENDING", "files": []}
            )
        for alias in new.get("aliases") or []:
            self.aliases[alias["artifactCollectionName"], alias["alias"]] = artifact["id"]
        answer = {
            "id": artifact["id"],
            "state": artifact["state"],
            "artifactSequence": {"latestArtifact": None},
        }
        return {"createArtifact": {"artifact": answer}}

    def CreateArtifactManifest(self, variables):
        file = {"id": "1", "uploadUrl": self._url(variables["artifactID"], "manifest"), "uploadHeaders": []}
        return {"createArtifactManifest": {"artifactManifest": {"id": "1", "file": file}}}

    def CreateArtifactFiles(self, variables):
        edges = []
        for file in variables["input"]["artifactFiles"]:
            at, name = file["artifactID"], file["name"]
            self.artifacts[int(at)]["files"].append(name)
            edges.append(
                {"node": {"uploadUrl": self._url(at, name), "uploadHeaders": [], "artifact": {"id": at}}}
            )
        return {"createArtifactFiles": {"files": {"edges": edges}}}

    def CommitArtifact(self, variables):
        artifact = self.artifacts[int(variables["artifactID"])]
        artifact["state"] = "COMMITTED"
        return {"commitArtifact": {"artifact": {"id": artifact["id"], "digest": artifact["digest"]}}}

    def ArtifactByID(self, variables):
        return {"artifact": self._node(variables["id"])}

    def ArtifactMembershipByName(self, variables):
        if (at := self.aliases.get(tuple(variables["name"].split(":")))) is None or (
            self.artifacts[int(at)]["state"] != "COMMITTED"
        ):
            return {"project": {"artifactCollectionMembership": None}}
        node = self._node(at)
        membership = {key: node[key] for key in ("id", "versionIndex", "createdAt", "aliases")}
        membership |= {"artifactCollection": node["artifactSequence"], "artifact": node}
        return {"project": {"artifactCollectionMembership": membership}}

    def FetchArtifactManifest(self, variables):
        return {
            "artifact": {"currentManifest": {"file": {"directUrl": self._url(variables["id"], "manifest")}}}
        }

    def GetArtifactMembershipFileUrls(self, variables):
        at = variables["alias"].removeprefix("v")
        names = self.artifacts[int(at)]["files"]
        edges = [{"node": {"name": name, "directUrl": self._url(at, name)}} for name in names]
        files = {"pageInfo": {"endCursor": None, "hasNextPage": False}, "edges": edges}
        collection = {"__typename": "ArtifactSequence", "artifactMembership": {"files": files}}
        return {"project": {"artifactCollection": collection}}

    def _url(self, at, name):
        return f"{self.url}/artifacts/{at}/{name}"

    def _node(self, at):
        artifact = self.artifacts[int(at)]
        project = {"id": "1", "internalId": "1", "name": artifact["projectName"], "entity": ENTITY}
        sequence = {
            "__typename": "ArtifactSequence",
            "name": artifact["artifactCollectionName"],
            "project": project,
        }
        return dict.fromkeys(("description", "metadata", "historyStep", "commitHash", "updatedAt")) | {
            **{key: artifact[key] for key in ("id", "state", "digest")},
            "artifactSequence": sequence,
            "versionIndex": int(at),
            "artifactType": {"name": artifact["artifactTypeName"]},
            "ttlDurationSeconds": 0,
            "ttlIsInherited": True,
            "tags": [],
            "aliases": [],
            "size": sum(len(self.blobs.get(f"/artifacts/{at}/{name}", b"")) for name in artifact["files"]),
            "fileCount": len(artifact["files"]),
            "createdAt": "2026-01-01T00:00:00",
        }
