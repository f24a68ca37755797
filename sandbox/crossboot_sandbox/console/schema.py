"""Defines the subset of Console's GraphQL schema that the fake serves."""

import json
import os
from pathlib import Path
from typing import Any

from graphql import GraphQLSchema, build_schema

_MUTABLE_CLUSTER_FIELDS = """
  handle: String, distro: ClusterDistro, protect: Boolean, metadata: Json, tags: [TagAttributes]
  readBindings: [PolicyBindingAttributes], writeBindings: [PolicyBindingAttributes]
"""

_MANAGEMENT_SDL = f"""
scalar Json
scalar Map
scalar DateTime
enum ClusterDistro {{ AKS EKS GENERIC GKE K3S OPENSHIFT RKE }}
enum Conjunction {{ AND OR }}

type Query {{
  cluster(handle: String, id: ID): Cluster
  clusters(
    first: Int, after: String, q: String, projectId: ID, tag: TagInput, tagQuery: TagQuery
  ): ClusterConnection
  myCluster: Cluster
  me: User
  user(email: String!): User
  group(name: String!): Group
  project(name: String, id: ID): Project
  deploymentSettings: DeploymentSettings
}}
type Mutation {{
  createCluster(attributes: ClusterAttributes!): Cluster
  updateCluster(id: ID!, attributes: ClusterUpdateAttributes!): Cluster
  detachCluster(id: ID!): Cluster
  deleteCluster(id: ID!): Cluster
}}

input ClusterAttributes {{ name: String!, projectId: ID {_MUTABLE_CLUSTER_FIELDS} }}
input ClusterUpdateAttributes {{ name: String {_MUTABLE_CLUSTER_FIELDS} }}
input PolicyBindingAttributes {{ groupId: ID, userId: ID, id: ID }}
input TagAttributes {{ name: String!, value: String! }}
input TagInput {{ name: String!, value: String! }}
input TagQuery {{ tags: [TagInput], op: Conjunction! }}

type Cluster {{
  id: ID!, name: String!, handle: String, self: Boolean, project: Project
  tags: [Tag], metadata: Map, protect: Boolean, distro: ClusterDistro
  version: String, currentVersion: String
  readBindings: [PolicyBinding], writeBindings: [PolicyBinding], editable: Boolean
  deployToken: String, agentUrl: String, kasUrl: String, agentHelmValues: String
  pingedAt: DateTime, pingInterval: Int, installed: Boolean, healthy: Boolean
  insertedAt: DateTime, deletedAt: DateTime
}}
type ClusterConnection {{ edges: [ClusterEdge], pageInfo: PageInfo! }}
type ClusterEdge {{ cursor: String, node: Cluster }}
type PageInfo {{ endCursor: String, hasNextPage: Boolean! }}
type Tag {{ id: ID!, name: String!, value: String! }}
type PolicyBinding {{ id: ID, group: Group, user: User }}
type User {{ id: ID!, email: String!, name: String!, roles: UserRoles }}
type UserRoles {{ admin: Boolean }}
type Group {{ id: ID!, name: String! }}
type Project {{ id: ID!, name: String!, default: Boolean }}
type DeploymentSettings {{
  id: ID!, agentVsn: String!, agentHelmValues: String, agentHelmValuesTemplateable: Boolean
}}
"""

_AGENT_SDL = """
type Query { myCluster: Cluster }
type Mutation { pingCluster(attributes: ClusterPing!): Cluster }
input ClusterPing { currentVersion: String, distro: String, pingInterval: Int }
type Cluster { id: ID!, name: String!, handle: String }
"""


def build_management_schema(*, is_legacy: bool) -> GraphQLSchema:
    """Return the schema of /gql, read from the file in CROSSBOOT_SANDBOX_SCHEMA if it is set."""
    path = os.environ.get("CROSSBOOT_SANDBOX_SCHEMA")
    schema = build_schema(Path(path).read_text(encoding="utf-8") if path else _MANAGEMENT_SDL)
    types: dict[str, Any] = schema.type_map
    types["Json"].parse_value = types["Json"].coerce_input_value = _parse_json
    if is_legacy:
        del types["DeploymentSettings"].fields["agentHelmValuesTemplateable"]
    return schema


def build_agent_schema() -> GraphQLSchema:
    return build_schema(_AGENT_SDL)


def _parse_json(value: object) -> Any:
    if not isinstance(value, str):
        raise TypeError("a Json scalar must be a JSON-encoded string")
    return json.loads(value)
