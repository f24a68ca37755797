AWSTemplateFormatVersion: "2010-09-09"
Description: >-
  Allows crossboot to manage the EKS clusters of this account and region.
  Deploy it as a StackSet named crossboot-member to every account and region of the fleet.

Parameters:
  HomeAccount:
    Type: String
    Description: The account that crossboot is installed in.
    AllowedPattern: '\d{12}'
  HomeRegion:
    Type: String
    Description: The region that crossboot is installed in.
    AllowedPattern: '[a-z]+(-[a-z]+)+-\d+'
  IamRegion:
    Type: String
    Default: ""
    Description: >-
      IAM is global, so only the stack in this region creates the roles and the permissions boundary.
      Deploy to it first. Empty means HomeRegion.
    AllowedPattern: '([a-z]+(-[a-z]+)+-\d+)?'
  AllowAuthenticationModeChange:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Allow crossboot to change CONFIG_MAP clusters to API_AND_CONFIG_MAP. The change is irreversible.
  ProviderActions:
    Type: String
    Default: ""
    Description: >-
      Restrict the permissions boundary to these comma-separated actions, such as s3:*,rds:*.
      Empty means every service except those that manage identities and accounts.
    AllowedPattern: '([a-z0-9-]+:[\w*]+(,[a-z0-9-]+:[\w*]+)*)?'
  ProviderRoles:
    Type: String
    Default: ""
    Description: >-
      Comma-separated ARNs of existing roles that providers may pass or assume.
      The boundary does not limit what those roles can do.
    AllowedPattern: "(arn:[^, ]+(,arn:[^, ]+)*)?"
  HomeResources:
    Type: String
    Default: ""
    Description: Leave this empty. The crossboot stack passes its resources' ARNs, which the permissions boundary protects.

Conditions:
  # The crossboot stack nests this template. A StackSet that covers the home account creates only the resources that the nested stack does not.
  IsNested: !Not [!Equals [!Ref HomeResources, ""]]
  InHomeAccount: !Equals [!Ref AWS::AccountId, !Ref HomeAccount]
  InHomeRegion: !Equals [!Ref AWS::Region, !Ref HomeRegion]
  InIamRegion: !Or
    - !Equals [!Ref AWS::Region, !Ref IamRegion]
    - !And [!Equals [!Ref IamRegion, ""], !Condition InHomeRegion]
  MakesIam: !Or
    - !Condition IsNested
    - !And [!Condition InIamRegion, !Not [!Condition InHomeAccount]]
  Forwards: !Or
    - !Condition IsNested
    - !Not [!And [!Condition InHomeAccount, !Condition InHomeRegion]]
  MayChangeAuthenticationMode: !Equals [!Ref AllowAuthenticationModeChange, "true"]
  HasProviderActions: !Not [!Equals [!Ref ProviderActions, ""]]
  HasProviderRoles: !Not [!Equals [!Ref ProviderRoles, ""]]

Resources:
  MemberRole:
    Type: AWS::IAM::Role
    Condition: MakesIam
    Properties:
      RoleName: crossboot-member
      Description: The role that the crossboot functions assume in this account
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          # Uses a condition, because IAM stops trusting a role named in Principal when that role is recreated.
          - Effect: Allow
            Action: sts:AssumeRole
            Principal: {AWS: !Sub "arn:${AWS::Partition}:iam::${HomeAccount}:root"}
            Condition:
              ArnEquals:
                aws:PrincipalArn:
                  - !Sub arn:${AWS::Partition}:iam::${HomeAccount}:role/crossboot-discover
                  - !Sub arn:${AWS::Partition}:iam::${HomeAccount}:role/crossboot-reconcile
      Policies:
        - PolicyName: clusters
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Sid: FindClusters, Effect: Allow, Action: eks:ListClusters, Resource: "*"}
              - Sid: ReadClusters
                Effect: Allow
                Action: [eks:DescribeCluster, eks:ListFargateProfiles, eks:DescribeFargateProfile]
                Resource:
                  - !Sub arn:${AWS::Partition}:eks:*:${AWS::AccountId}:cluster/*
                  - !Sub arn:${AWS::Partition}:eks:*:${AWS::AccountId}:fargateprofile/*
              - Sid: CreateOwnAccessEntry
                Effect: Allow
                Action: eks:CreateAccessEntry
                Resource: !Sub arn:${AWS::Partition}:eks:*:${AWS::AccountId}:cluster/*
                Condition:
                  ArnEquals:
                    eks:principalArn: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/crossboot-member
              - Sid: KeepOwnAccessEntry
                Effect: Allow
                Action: [eks:DescribeAccessEntry, eks:DeleteAccessEntry, eks:AssociateAccessPolicy, eks:TagResource]
                Resource: !Sub arn:${AWS::Partition}:eks:*:${AWS::AccountId}:access-entry/*/role/${AWS::AccountId}/crossboot-member/*
              # Creating, and tagging while creating, are authorized against the cluster.
              - Sid: PodIdentity
                Effect: Allow
                Action:
                  - eks:ListPodIdentityAssociations
                  - eks:DescribePodIdentityAssociation
                  - eks:CreatePodIdentityAssociation
                  - eks:UpdatePodIdentityAssociation
                  - eks:DeletePodIdentityAssociation
                  - eks:DescribeAddon
                  - eks:CreateAddon
                  - eks:DeleteAddon
                  - eks:TagResource
                Resource:
                  - !Sub arn:${AWS::Partition}:eks:*:${AWS::AccountId}:cluster/*
                  - !Sub arn:${AWS::Partition}:eks:*:${AWS::AccountId}:podidentityassociation/*
                  - !Sub arn:${AWS::Partition}:eks:*:${AWS::AccountId}:addon/*/eks-pod-identity-agent/*
        - PolicyName: provider-roles
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # GetRole for a role that does not exist yet is authorized against an ARN with no path.
              - Sid: FindRoles
                Effect: Allow
                Action: iam:GetRole
                Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/*
              - Sid: GrantOnlyInsideTheBoundary
                Effect: Allow
                Action: [iam:CreateRole, iam:PutRolePermissionsBoundary, iam:AttachRolePolicy, iam:PutRolePolicy]
                Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/crossboot/*
                Condition:
                  ArnEquals: {iam:PermissionsBoundary: !Ref Boundary}
              - Sid: KeepRoles
                Effect: Allow
                Action:
                  - iam:UpdateAssumeRolePolicy
                  - iam:TagRole
                  - iam:ListAttachedRolePolicies
                  - iam:DetachRolePolicy
                  - iam:ListRolePolicies
                  - iam:GetRolePolicy
                  - iam:DeleteRolePolicy
                  - iam:DeleteRole
                Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/crossboot/*
              - Sid: PassRolesToPods
                Effect: Allow
                Action: iam:PassRole
                Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/crossboot/*
                Condition:
                  StringEquals: {iam:PassedToService: pods.eks.amazonaws.com}
              - Sid: ClusterIssuers
                Effect: Allow
                Action:
                  - iam:GetOpenIDConnectProvider
                  - iam:CreateOpenIDConnectProvider
                  - iam:TagOpenIDConnectProvider
                  - iam:DeleteOpenIDConnectProvider
                Resource:
                  - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/oidc.eks.*
                  - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/oidc-eks.*
        - PolicyName: doctor
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: iam:GetPolicy, Resource: !Ref Boundary}
              - Effect: Allow
                Action: events:DescribeRule
                Resource: !Sub arn:${AWS::Partition}:events:*:${AWS::AccountId}:rule/crossboot-forward
        - !If
          - MayChangeAuthenticationMode
          - PolicyName: authentication-mode
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Effect: Allow
                  Action: eks:UpdateClusterConfig
                  Resource: !Sub arn:${AWS::Partition}:eks:*:${AWS::AccountId}:cluster/*
                  Condition:
                    StringEquals: {eks:authenticationMode: API_AND_CONFIG_MAP}
          - !Ref AWS::NoValue

  # A permissions boundary grants nothing: a provider has only the policies that its Fleet lists.
  Boundary:
    Type: AWS::IAM::ManagedPolicy
    Condition: MakesIam
    Properties:
      ManagedPolicyName: crossboot-boundary
      # Changing Description replaces a managed policy, which fails because the name is fixed.
      Description: The most that a role made by crossboot, or by one of its providers, can ever do
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Services
            Effect: Allow
            NotAction: [iam:*, sts:*, organizations:*, account:*, sso:*, sso-directory:*, identitystore:*]
            Resource: "*"
          - Sid: ReadIdentities
            Effect: Allow
            Action: [iam:Get*, iam:List*, iam:CreateServiceLinkedRole, sts:TagSession, sts:GetServiceBearerToken]
            Resource: "*"
          # iam:PassRole and iam:CreateAccessKey have no condition key for the boundary, so they are
          # restricted by path. Every identity that a provider creates under /crossplane/ has the boundary.
          - Sid: OwnIdentities
            Effect: Allow
            Action: [iam:*, sts:AssumeRole]
            Resource:
              - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/crossplane/*
              - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:user/crossplane/*
              - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/crossplane/*
              - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/crossplane/*
              - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/oidc.eks.*
              - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/oidc-eks.*
          - !If
            - HasProviderRoles
            - Sid: ListedRoles
              Effect: Allow
              Action: [iam:PassRole, sts:AssumeRole]
              Resource: !Split [",", !Ref ProviderRoles]
            - !Ref AWS::NoValue
          - !If
            - HasProviderActions
            - Sid: OnlyListedActions
              Effect: Deny
              NotAction: !Split [",", !Ref ProviderActions]
              Resource: "*"
            - !Ref AWS::NoValue
          - Sid: PassTheBoundaryOn
            Effect: Deny
            Action:
              - iam:CreateRole
              - iam:CreateUser
              - iam:PutRolePermissionsBoundary
              - iam:PutUserPermissionsBoundary
              - iam:AttachRolePolicy
              - iam:AttachUserPolicy
              - iam:PutRolePolicy
              - iam:PutUserPolicy
            Resource: "*"
            Condition:
              ArnNotEquals:
                iam:PermissionsBoundary: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/crossboot-boundary
          - Sid: KeepTheBoundaryOn
            Effect: Deny
            Action: [iam:DeleteRolePermissionsBoundary, iam:DeleteUserPermissionsBoundary]
            Resource: "*"
          - Sid: LeaveCrossbootAlone
            Effect: Deny
            Action: [iam:*, sts:*, lambda:*, states:*, events:*, sqs:*, sns:*, logs:*, cloudwatch:*, cloudformation:*, eks:*]
            Resource:
              - !Sub arn:${AWS::Partition}:iam::*:role/crossboot-*
              - !Sub arn:${AWS::Partition}:iam::*:role/crossboot/*
              - !Sub arn:${AWS::Partition}:lambda:*:${HomeAccount}:function:crossboot-*
              - !Sub arn:${AWS::Partition}:lambda:*:${HomeAccount}:layer:crossboot*
              - !Sub arn:${AWS::Partition}:states:*:${HomeAccount}:stateMachine:crossboot*
              - !Sub arn:${AWS::Partition}:states:*:${HomeAccount}:execution:crossboot:*
              - !Sub arn:${AWS::Partition}:events:*:${HomeAccount}:event-bus/crossboot
              - !Sub arn:${AWS::Partition}:events:*:*:rule/crossboot*
              - !Sub arn:${AWS::Partition}:sqs:*:${HomeAccount}:crossboot-*
              - !Sub arn:${AWS::Partition}:sns:*:${HomeAccount}:crossboot-*
              - !Sub arn:${AWS::Partition}:logs:*:${HomeAccount}:log-group:/crossboot/*
              - !Sub arn:${AWS::Partition}:cloudwatch:*:${HomeAccount}:alarm:crossboot-*
              - !Sub arn:${AWS::Partition}:cloudformation:*:*:stackset/crossboot*
              - !Sub arn:${AWS::Partition}:cloudformation:*:*:stack/StackSet-crossboot*
              - !Sub arn:${AWS::Partition}:eks:*:*:access-entry/*/role/*/crossboot-member/*
              - !Ref AWS::StackId
          - !If
            - IsNested
            - Sid: LeaveItsStateAlone
              Effect: Deny
              Action: [cloudformation:*, dynamodb:*, s3:*, secretsmanager:*, ssm:*]
              Resource: !Split [",", !Ref HomeResources]
            - !Ref AWS::NoValue
          # GetParametersByPath returns every parameter below the path, even one that is explicitly denied.
          - !If
            - IsNested
            - {Effect: Deny, Action: ssm:GetParametersByPath, Resource: "*"}
            - !Ref AWS::NoValue

  ForwardRole:
    Type: AWS::IAM::Role
    Condition: MakesIam
    Properties:
      RoleName: crossboot-forward
      Description: Lets EventBridge forward EKS events to crossboot
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal: {Service: events.amazonaws.com}
            Condition:
              ArnLike:
                aws:SourceArn: !Sub arn:${AWS::Partition}:events:*:${AWS::AccountId}:rule/crossboot-forward
      Policies:
        - PolicyName: forward
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: events:PutEvents
                Resource: !Sub arn:${AWS::Partition}:events:${HomeRegion}:${HomeAccount}:event-bus/crossboot
                Condition:
                  ForAllValues:StringEquals: {events:source: [aws.eks, aws.tag]}

  # There is no regional dead-letter queue, because the next scan detects any change whose event was lost.
  ForwardRule:
    Type: AWS::Events::Rule
    Condition: Forwards
    Properties:
      Name: crossboot-forward
      Description: Forwards cluster events to crossboot
      State: ENABLED
      EventPattern:
        $or:
          - source: [aws.eks]
            detail-type: [{prefix: "EKS Cluster "}, {prefix: "EKS Managed Update "}]
          - source: [aws.eks]
            detail:
              errorCode: [{exists: false}]
              eventName: [CreateCluster, DeleteCluster, UpdateClusterConfig, CreateNodegroup, CreateFargateProfile, TagResource, UntagResource]
          - source: [aws.tag]
            detail: {service: [eks], resource-type: [cluster]}
      Targets:
        - Id: crossboot
          Arn: !Sub arn:${AWS::Partition}:events:${HomeRegion}:${HomeAccount}:event-bus/crossboot
          RoleArn: !If
            - MakesIam
            - !GetAtt ForwardRole.Arn
            - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/crossboot-forward
