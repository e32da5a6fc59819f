/** Says that a claim cannot be run until a person corrects something. `reason` goes into `status.reason`. */
export class InputError extends Error {
  readonly reason: string;

  constructor(reason: string, message: string) {
    super(message);
    this.reason = reason;
  }
}

/** The values of `status.reason`. */
export const REASONS = {
  clone: "Failed to Clone Git Repository",
  pull: "Failed to Pull Git Repository",
  checkout: "Failed to Checkout Git Branch",
  revert: "Failed to Revert Commit",
  tool: "Failed to Download Terraform",
  init: "Failed to Initialize Terraform",
  state: "Failed to Recover Terraform State",
  plan: "Failed to Plan Terraform",
  apply: "Failed to Apply Terraform",
  destroy: "Failed to Destroy Terraform",
  noSecret: "Credential secret doesn't exist",
  getSecret: "Failed to get Secret",
  noToken: "Invalid Secret (token)",
  variables: "Invalid Variables",
} as const;
