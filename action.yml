name: aws-auth-guard
description: Judge a Terraform plan, a CloudFormation or CDK change, or an aws-auth manifest, and write the report to the job summary
inputs:
  command:
    description: plan or check
    required: true
  arguments:
    description: The command's files, cdk.out folders and flags, one on each line, with no quotes
    required: true
  working-directory:
    description: The folder that those files are relative to
    default: .
outputs:
  status:
    description: 0 if it passes, 1 if it is blocked, 2 if it could not run
    value: ${{ steps.judge.outputs.status }}
runs:
  using: composite
  steps:
    - id: judge
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      # Through the environment, so that no input is ever read as shell code.
      env:
        GUARD_COMMAND: ${{ inputs.command }}
        GUARD_ARGUMENTS: ${{ inputs.arguments }}
      run: '"$GITHUB_ACTION_PATH/scripts/action"'
