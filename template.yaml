AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: crossboot installs Crossplane in every new EKS cluster and registers it with Plural Console.

Parameters:
  SecretPrefixes:
    Type: String
    Default: crossboot/,plural/
    Description: Comma-separated name prefixes of the secrets and SSM parameters that Reconcile may read.
    AllowedPattern: '\w[\w/.-]*(,\w[\w/.-]*)*'
    ConstraintDescription: must be prefixes such as crossboot/, with no leading slash, space or wildcard
  SecretsKeyArn:
    Type: String
    Default: ""
    Description: The KMS key that encrypts those secrets, if it is not the AWS managed key.
    AllowedPattern: '(arn:[a-z-]+:kms:[a-z0-9-]+:\d{12}:key/[\w-]+)?'
  OrganizationId:
    Type: String
    Default: ""
    Description: Accept forwarded EKS events from every account of this organization.
    AllowedPattern: "(o-[a-z0-9]{10,32})?"
  MemberAccounts:
    Type: String
    Default: ""
    Description: Accept forwarded EKS events from these comma-separated accounts.
    AllowedPattern: '(\d{12}(,\d{12})*)?'
  AllowAuthenticationModeChange:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Allow crossboot to change this account's CONFIG_MAP clusters to API_AND_CONFIG_MAP. The change is irreversible.
  ProviderActions:
    Type: String
    Default: ""
    Description: Restrict the permissions boundary of this account's providers to these comma-separated actions, such as s3:*,rds:*.
  ProviderRoles:
    Type: String
    Default: ""
    Description: Comma-separated ARNs of existing roles that this account's providers may pass or assume.
  SubnetIds:
    Type: String
    Default: ""
    Description: Run Reconcile in these comma-separated subnets, to reach private clusters. The subnets need a route to a NAT gateway.
    AllowedPattern: "(subnet-[0-9a-f]+(,subnet-[0-9a-f]+)*)?"
  SecurityGroupIds:
    Type: String
    Default: ""
    Description: Reconcile's comma-separated security groups in those subnets.
    AllowedPattern: "(sg-[0-9a-f]+(,sg-[0-9a-f]+)*)?"
  # Disabled by default, because Lambda rejects reserved concurrency under a new account's low quota.
  ReconcileConcurrency:
    Type: Number
    Default: 0
    MinValue: 0
    Description: The maximum number of clusters reconciled concurrently. With 0, only the account's Lambda quota applies.
  DiscoverConcurrency:
    Type: Number
    Default: 0
    MinValue: 0
    Description: The maximum number of events and scans handled concurrently. With 0, only the account's Lambda quota applies.
  AlarmEmail:
    Type: String
    Default: ""
    Description: An email address to subscribe to the alarm topic.
  LogRetentionDays:
    Type: Number
    Default: 30
    Description: The number of days to retain the functions' logs.
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 180, 365, 731, 1827, 3653]
  CreateDashboard:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Create a CloudWatch dashboard, which costs $3 a month beyond an account's first three.

Rules:
  SubnetsComeWithSecurityGroups:
    Assertions:
      - AssertDescription: Set both SubnetIds and SecurityGroupIds, or neither.
        Assert: !Or
          - !And [!Equals [!Ref SubnetIds, ""], !Equals [!Ref SecurityGroupIds, ""]]
          - !And [!Not [!Equals [!Ref SubnetIds, ""]], !Not [!Equals [!Ref SecurityGroupIds, ""]]]

Conditions:
  HasSecretsKey: !Not [!Equals [!Ref SecretsKeyArn, ""]]
  HasOrganization: !Not [!Equals [!Ref OrganizationId, ""]]
  HasMemberAccounts: !Not [!Equals [!Ref MemberAccounts, ""]]
  InVpc: !And [!Not [!Equals [!Ref SubnetIds, ""]], !Not [!Equals [!Ref SecurityGroupIds, ""]]]
  LimitsReconcile: !Not [!Equals [!Ref ReconcileConcurrency, 0]]
  LimitsDiscover: !Not [!Equals [!Ref DiscoverConcurrency, 0]]
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]
  HasDashboard: !Equals [!Ref CreateDashboard, "true"]

Globals:
  Function:
    Runtime: python3.14
    Architectures: [x86_64]
    CodeUri: handlers/
    Layers: [!Ref Layer]
    MemorySize: 512
    Environment:
      Variables:
        CROSSBOOT_TABLE: !Ref Table
        CROSSBOOT_BUCKET: !Ref Bucket
        CROSSBOOT_BUS: !Ref Bus
        # A Ref would be a circular dependency, because the state machine refers to Reconcile.
        CROSSBOOT_STATE_MACHINE: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:crossboot
        POWERTOOLS_SERVICE_NAME: crossboot
        POWERTOOLS_METRICS_NAMESPACE: crossboot
        # Unset in a deployment. Declared because `sam local invoke --env-vars` ignores undeclared variables.
        AWS_ENDPOINT_URL: !Ref AWS::NoValue
        CROSSBOOT_CHART_MIRROR: !Ref AWS::NoValue

# Names are fixed, because the member template trusts and protects them. An account can have only one deployment.
Resources:
  # Functions

  Layer:
    Type: AWS::Serverless::LayerVersion
    Metadata: {BuildMethod: makefile, BuildArchitecture: x86_64, ContextPath: ., WorkingDirectory: .}
    Properties:
      LayerName: crossboot
      Description: The crossboot library, its dependencies and Helm
      ContentUri: shared/
      CompatibleRuntimes: [python3.14]
      CompatibleArchitectures: [x86_64]
      RetentionPolicy: Delete

  Discover:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: crossboot-discover
      Description: Reads the current state of an event's cluster from EKS and starts a run
      Handler: crossboot_handlers.discover.handler
      Role: !GetAtt DiscoverRole.Arn
      Timeout: 300
      ReservedConcurrentExecutions: !If [LimitsDiscover, !Ref DiscoverConcurrency, !Ref AWS::NoValue]
      LoggingConfig: {LogGroup: !Ref DiscoverLogs}
      EventInvokeConfig:
        MaximumRetryAttempts: 2
        MaximumEventAgeInSeconds: 3600
        DestinationConfig:
          OnFailure: {Type: SQS, Destination: !GetAtt DeadLetters.Arn}
      Events:
        Lifecycle:
          Type: EventBridgeRule
          Properties:
            RuleName: crossboot-lifecycle
            EventBusName: !Ref Bus
            DeadLetterConfig: {Arn: !GetAtt DeadLetters.Arn}
            Pattern:
              source: [aws.eks]
              detail-type: [{prefix: "EKS Cluster "}, {prefix: "EKS Managed Update "}]
        ApiCall:
          Type: EventBridgeRule
          Properties:
            RuleName: crossboot-api-call
            EventBusName: !Ref Bus
            DeadLetterConfig: {Arn: !GetAtt DeadLetters.Arn}
            Pattern:
              source: [aws.eks]
              detail-type: [AWS API Call via CloudTrail]
              detail:
                errorCode: [{exists: false}]
                eventName:
                  - CreateCluster
                  - DeleteCluster
                  - UpdateClusterConfig
                  - CreateNodegroup
                  - CreateFargateProfile
                  - TagResource
                  - UntagResource
        TagChange:
          Type: EventBridgeRule
          Properties:
            RuleName: crossboot-tag-change
            EventBusName: !Ref Bus
            DeadLetterConfig: {Arn: !GetAtt DeadLetters.Arn}
            Pattern:
              source: [aws.tag]
              detail-type: [Tag Change on Resource]
              detail: {service: [eks], resource-type: [cluster]}
        Scan:
          Type: EventBridgeRule
          Properties:
            RuleName: crossboot-scan
            EventBusName: !Ref Bus
            DeadLetterConfig: {Arn: !GetAtt DeadLetters.Arn}
            Pattern:
              account: [!Ref AWS::AccountId]
              source: [crossboot]
              detail-type: [Scan Requested]

  Reconcile:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: crossboot-reconcile
      Description: Performs one reconciliation of one cluster
      Handler: crossboot_handlers.reconcile.handler
      Role: !GetAtt ReconcileRole.Arn
      Timeout: 900
      MemorySize: 1024
      ReservedConcurrentExecutions: !If [LimitsReconcile, !Ref ReconcileConcurrency, !Ref AWS::NoValue]
      LoggingConfig: {LogGroup: !Ref ReconcileLogs}
      Environment:
        Variables:
          CROSSBOOT_HELM: /opt/bin/helm
      VpcConfig: !If
        - InVpc
        - SubnetIds: !Split [",", !Ref SubnetIds]
          SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]
        - !Ref AWS::NoValue
      EventInvokeConfig:
        # Applies to Check Requested events. A request that a later sweep has superseded is ignored.
        MaximumRetryAttempts: 2
        MaximumEventAgeInSeconds: 3600
        DestinationConfig:
          OnFailure: {Type: SQS, Destination: !GetAtt DeadLetters.Arn}
      Events:
        Check:
          Type: EventBridgeRule
          Properties:
            RuleName: crossboot-check
            EventBusName: !Ref Bus
            DeadLetterConfig: {Arn: !GetAtt DeadLetters.Arn}
            Pattern:
              account: [!Ref AWS::AccountId]
              source: [crossboot]
              detail-type: [Check Requested]

  Sweep:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: crossboot-sweep
      Description: Requests scans and starts the runs that are due
      Handler: crossboot_handlers.sweep.handler
      Role: !GetAtt SweepRole.Arn
      # Listing a large organization's organizational units takes minutes. Sweeps may overlap.
      Timeout: 600
      LoggingConfig: {LogGroup: !Ref SweepLogs}
      EventInvokeConfig:
        # The next minute's sweep is the retry.
        MaximumRetryAttempts: 0
        MaximumEventAgeInSeconds: 300
        DestinationConfig:
          OnFailure: {Type: SQS, Destination: !GetAtt DeadLetters.Arn}
      Events:
        Schedule:
          Type: Schedule
          Properties:
            Name: crossboot-schedule
            Schedule: rate(1 minute)
            DeadLetterConfig: {Arn: !GetAtt DeadLetters.Arn}
        Request:
          Type: EventBridgeRule
          Properties:
            RuleName: crossboot-sweep
            EventBusName: !Ref Bus
            DeadLetterConfig: {Arn: !GetAtt DeadLetters.Arn}
            Pattern:
              account: [!Ref AWS::AccountId]
              source: [crossboot]
              detail-type: [Sweep Requested]

  StateMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: crossboot
      DefinitionUri: infra/run.asl.json
      DefinitionSubstitutions: {Reconcile: !GetAtt Reconcile.Arn}
      Role: !GetAtt StateMachineRole.Arn

  # State

  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      TimeToLiveSpecification: {AttributeName: expires, Enabled: true}
      SSESpecification: {SSEEnabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}

  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      OwnershipControls:
        Rules: [{ObjectOwnership: BucketOwnerEnforced}]
      VersioningConfiguration: {Status: Enabled}

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
            Condition:
              Bool: {aws:SecureTransport: "false"}

  # Accounts

  Bus:
    Type: AWS::Events::EventBus
    Properties:
      Name: crossboot

  OrganizationMayForward:
    Type: AWS::Events::EventBusPolicy
    Condition: HasOrganization
    Properties:
      EventBusName: !Ref Bus
      StatementId: OrganizationMayForward
      Statement:
        Effect: Allow
        Principal: "*"
        Action: events:PutEvents
        Resource: !GetAtt Bus.Arn
        Condition:
          StringEquals: {aws:PrincipalOrgID: !Ref OrganizationId}
          ArnLike: {aws:PrincipalArn: !Sub "arn:${AWS::Partition}:iam::*:role/crossboot-forward"}
          ForAllValues:StringEquals: {events:source: [aws.eks, aws.tag]}
          "Null": {events:source: "false"}

  MembersMayForward:
    Type: AWS::Events::EventBusPolicy
    Condition: HasMemberAccounts
    Properties:
      EventBusName: !Ref Bus
      StatementId: MembersMayForward
      Statement:
        Effect: Allow
        Principal: {AWS: !Split [",", !Ref MemberAccounts]}
        Action: events:PutEvents
        Resource: !GetAtt Bus.Arn
        Condition:
          ArnLike: {aws:PrincipalArn: !Sub "arn:${AWS::Partition}:iam::*:role/crossboot-forward"}
          ForAllValues:StringEquals: {events:source: [aws.eks, aws.tag]}
          "Null": {events:source: "false"}

  # The home account needs the same roles as every member account.
  Member:
    Type: AWS::Serverless::Application
    DependsOn: Bus
    Properties:
      Location: infra/member.yaml
      Parameters:
        HomeAccount: !Ref AWS::AccountId
        HomeRegion: !Ref AWS::Region
        HomeResources: !Sub
          - "${AWS::StackId},${Table.Arn},${Table.Arn}/*,${Bucket.Arn},${Bucket.Arn}/*,\
            arn:*:secretsmanager:*:*:secret:${Secrets}*,arn:*:ssm:*:*:parameter/${Parameters}*"
          - Secrets: !Join ["*,arn:*:secretsmanager:*:*:secret:", !Split [",", !Ref SecretPrefixes]]
            Parameters: !Join ["*,arn:*:ssm:*:*:parameter/", !Split [",", !Ref SecretPrefixes]]
        AllowAuthenticationModeChange: !Ref AllowAuthenticationModeChange
        ProviderActions: !Ref ProviderActions
        ProviderRoles: !Ref ProviderRoles

  # Permissions

  DiscoverRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: crossboot-discover
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      Policies:
        - PolicyName: code
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:Query], Resource: !GetAtt Table.Arn}
              - {Effect: Allow, Action: s3:GetObject, Resource: !Sub "${Bucket.Arn}/revisions/*"}
              - Effect: Allow
                Action: sts:AssumeRole
                Resource: !Sub arn:${AWS::Partition}:iam::*:role/crossboot-member
              - Effect: Allow
                Action: states:StartExecution
                Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:crossboot
        - PolicyName: lambda
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: [logs:CreateLogStream, logs:PutLogEvents], Resource: !GetAtt DiscoverLogs.Arn}
              - {Effect: Allow, Action: sqs:SendMessage, Resource: !GetAtt DeadLetters.Arn}

  ReconcileRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: crossboot-reconcile
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      Policies:
        - PolicyName: code
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:Query]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: s3:GetObject
                Resource: [!Sub "${Bucket.Arn}/revisions/*", !Sub "${Bucket.Arn}/charts/*"]
              - Effect: Allow
                Action: sts:AssumeRole
                Resource: !Sub arn:${AWS::Partition}:iam::*:role/crossboot-member
              - Effect: Allow
                Action: states:StartExecution
                Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:crossboot
              - {Effect: Allow, Action: events:PutEvents, Resource: !GetAtt Bus.Arn}
              # Lets `publish` preview the clusters that a Fleet's organizationalUnits would select.
              - Effect: Allow
                Action: [organizations:ListAccountsForParent, organizations:ListOrganizationalUnitsForParent]
                Resource:
                  - !Sub arn:${AWS::Partition}:organizations::*:root/o-*/r-*
                  - !Sub arn:${AWS::Partition}:organizations::*:ou/o-*/ou-*
              # One ARN per prefix. Join accepts only a literal delimiter, so a condition restricts the account.
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !Split
                  - ","
                  - !Sub
                    - arn:*:secretsmanager:*:*:secret:${Prefixes}*
                    - Prefixes: !Join ["*,arn:*:secretsmanager:*:*:secret:", !Split [",", !Ref SecretPrefixes]]
                Condition:
                  StringEquals: {aws:ResourceAccount: !Ref AWS::AccountId}
              - Effect: Allow
                Action: ssm:GetParameter
                Resource: !Split
                  - ","
                  - !Sub
                    - arn:*:ssm:*:*:parameter/${Prefixes}*
                    - Prefixes: !Join ["*,arn:*:ssm:*:*:parameter/", !Split [",", !Ref SecretPrefixes]]
                Condition:
                  StringEquals: {aws:ResourceAccount: !Ref AWS::AccountId}
        - PolicyName: lambda
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: [logs:CreateLogStream, logs:PutLogEvents], Resource: !GetAtt ReconcileLogs.Arn}
              - {Effect: Allow, Action: sqs:SendMessage, Resource: !GetAtt DeadLetters.Arn}
        - !If
          - HasSecretsKey
          - PolicyName: secrets-key
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Effect: Allow
                  Action: kms:Decrypt
                  Resource: !Ref SecretsKeyArn
                  Condition:
                    StringLike: {kms:ViaService: [secretsmanager.*, ssm.*]}
          - !Ref AWS::NoValue
        - !If
          - InVpc
          - PolicyName: vpc
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                # Lambda requires these actions on every resource. The condition denies them to the function's code.
                - Effect: Allow
                  Action:
                    - ec2:AssignPrivateIpAddresses
                    - ec2:CreateNetworkInterface
                    - ec2:DeleteNetworkInterface
                    - ec2:DescribeNetworkInterfaces
                    - ec2:DescribeSubnets
                    - ec2:UnassignPrivateIpAddresses
                  Resource: "*"
                  Condition:
                    "Null": {lambda:SourceFunctionArn: "true"}
          - !Ref AWS::NoValue

  SweepRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: crossboot-sweep
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      Policies:
        - PolicyName: code
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:Query]
                Resource: !GetAtt Table.Arn
              - {Effect: Allow, Action: s3:GetObject, Resource: !Sub "${Bucket.Arn}/revisions/*"}
              - Effect: Allow
                Action: states:StartExecution
                Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:crossboot
              - {Effect: Allow, Action: events:PutEvents, Resource: !GetAtt Bus.Arn}
              - Effect: Allow
                Action: [organizations:ListAccountsForParent, organizations:ListOrganizationalUnitsForParent]
                Resource:
                  - !Sub arn:${AWS::Partition}:organizations::*:root/o-*/r-*
                  - !Sub arn:${AWS::Partition}:organizations::*:ou/o-*/ou-*
        - PolicyName: lambda
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: [logs:CreateLogStream, logs:PutLogEvents], Resource: !GetAtt SweepLogs.Arn}
              - {Effect: Allow, Action: sqs:SendMessage, Resource: !GetAtt DeadLetters.Arn}

  StateMachineRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: crossboot-state-machine
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal: {Service: states.amazonaws.com}
            Condition:
              StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}
      Policies:
        - PolicyName: run
          PolicyDocument:
            Version: "2012-10-17"
            Statement: [{Effect: Allow, Action: lambda:InvokeFunction, Resource: !GetAtt Reconcile.Arn}]

  OperatorPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      ManagedPolicyName: crossboot-operator
      # Changing Description replaces a managed policy, which fails because the name is fixed.
      Description: For whoever runs the crossboot command. Publishing amounts to admin rights on every cluster of the fleet.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: cloudformation:DescribeStacks, Resource: !Ref AWS::StackId}
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:Query]
            Resource: !GetAtt Table.Arn
          - Effect: Allow
            Action: [s3:GetObject, s3:PutObject]
            Resource: [!Sub "${Bucket.Arn}/revisions/*", !Sub "${Bucket.Arn}/charts/*"]
          - {Effect: Allow, Action: events:PutEvents, Resource: !GetAtt Bus.Arn}
          - {Effect: Allow, Action: lambda:InvokeFunction, Resource: !GetAtt Reconcile.Arn}

  # Operations

  DiscoverLogs:
    Type: AWS::Logs::LogGroup
    Properties: {LogGroupName: /crossboot/discover, RetentionInDays: !Ref LogRetentionDays}

  ReconcileLogs:
    Type: AWS::Logs::LogGroup
    Properties: {LogGroupName: /crossboot/reconcile, RetentionInDays: !Ref LogRetentionDays}

  SweepLogs:
    Type: AWS::Logs::LogGroup
    Properties: {LogGroupName: /crossboot/sweep, RetentionInDays: !Ref LogRetentionDays}

  # Receives the events that EventBridge could not deliver and those that a function failed to process.
  DeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: crossboot-dead-letters
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  DeadLettersPolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref DeadLetters]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt DeadLetters.Arn
            Condition:
              ArnLike:
                aws:SourceArn: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/crossboot*

  # Not encrypted: alarms cannot use the AWS managed key for SNS, and they contain only counts.
  AlarmTopic:
    Type: AWS::SNS::Topic
    Properties:
      TopicName: crossboot-alarms

  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlarmEmail
    Properties: {TopicArn: !Ref AlarmTopic, Protocol: email, Endpoint: !Ref AlarmEmail}

  BlockedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: crossboot-cluster-blocked
      AlarmDescription: A cluster has been Blocked for five minutes. `crossboot status` shows the cause and the remediation.
      AlarmActions: [!Ref AlarmTopic]
      Namespace: crossboot
      MetricName: ClustersBlocked
      Dimensions: [{Name: service, Value: crossboot}]
      Statistic: Minimum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: ignore

  LongRunAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: crossboot-run-too-long
      AlarmDescription: A cluster has been Waiting or Progressing for over 45 minutes. `crossboot status` shows what it is waiting for.
      AlarmActions: [!Ref AlarmTopic]
      Namespace: crossboot
      MetricName: LongestRunSeconds
      Dimensions: [{Name: service, Value: crossboot}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 2700
      TreatMissingData: ignore

  SilentSweepAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: crossboot-sweep-silent
      AlarmDescription: No sweep has finished for 15 minutes, so lost events and drift are not detected. Read the log group /crossboot/sweep.
      AlarmActions: [!Ref AlarmTopic]
      Namespace: crossboot
      MetricName: ClustersReady
      Dimensions: [{Name: service, Value: crossboot}]
      Statistic: SampleCount
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching

  FailedRunAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: crossboot-run-failed
      AlarmDescription: Reconcile failed after all retries. Sweep will start a new run. Read the log group /crossboot/reconcile.
      AlarmActions: [!Ref AlarmTopic]
      Namespace: AWS/States
      MetricName: ExecutionsFailed
      Dimensions: [{Name: StateMachineArn, Value: !Ref StateMachine}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: crossboot-dead-letters
      AlarmDescription: An event was not handled. Read it in the queue crossboot-dead-letters, then purge the queue. The next scan detects any missed change.
      AlarmActions: [!Ref AlarmTopic]
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt DeadLetters.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: ignore

  Dashboard:
    Type: AWS::Serverless::Application
    Condition: HasDashboard
    Properties:
      Location: infra/dashboard.yaml
      Parameters: {StateMachine: !Ref StateMachine}

Outputs:
  Table: {Value: !Ref Table}
  Bucket: {Value: !Ref Bucket}
  StateMachine: {Value: !Ref StateMachine}
  Bus:
    Description: The event bus that receives outcome events, whose source is crossboot.
    Value: !Ref Bus
  BusArn: {Value: !GetAtt Bus.Arn}
  AlarmTopic: {Value: !Ref AlarmTopic}
  DeadLetters: {Value: !Ref DeadLetters}
  SecretPrefixes: {Value: !Ref SecretPrefixes}
  DiscoverFunction: {Value: !Ref Discover}
  ReconcileFunction: {Value: !Ref Reconcile}
  SweepFunction: {Value: !Ref Sweep}
  OperatorPolicy:
    Description: Attach this policy to the IAM principals that run the crossboot command.
    Value: !Ref OperatorPolicy
  HomeAccount:
    Description: A parameter of infra/member.yaml.
    Value: !Ref AWS::AccountId
  HomeRegion:
    Description: A parameter of infra/member.yaml.
    Value: !Ref AWS::Region
