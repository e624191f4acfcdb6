# podberth's plugins for k9s. Copy this file to ~/.config/k9s/plugins/podberth.yaml; on macOS, the folder is
# ~/Library/Application Support/k9s/plugins. They need sh, and podberth on PATH.
#
#   Shift-Y  Diagnose the selected pod, node or Service
#   Shift-G  Drain the selected node; `podberth release NODE` puts it back
#
# They use the kubeconfig and the current context of k9s. Its other flags, such as --as and --user, are not passed on.
#
# k9s fills in its variables before sh runs. Keep them out of the script, where a name would become shell code.
# KUBECONFIG goes in the environment because it may be a list of files, which --kubeconfig does not take.
plugins:
  podberth-diagnose-pod:
    shortCut: Shift-Y
    description: Diagnose
    scopes: [pods]
    command: sh
    args: [-c, &run-and-wait '"$@"; printf "\nPress Enter to return to k9s. "; read -r _',
      sh, env, KUBECONFIG=$KUBECONFIG,
      podberth, diagnose, pod/$NAME, --namespace=$NAMESPACE, --context=$CONTEXT]
  podberth-diagnose-service:
    shortCut: Shift-Y
    description: Diagnose
    scopes: [services]
    command: sh
    args: [-c, *run-and-wait, sh, env, KUBECONFIG=$KUBECONFIG,
      podberth, diagnose, svc/$NAME, --namespace=$NAMESPACE, --context=$CONTEXT]
  podberth-diagnose-node:
    shortCut: Shift-Y
    description: Diagnose
    scopes: [nodes]
    command: sh
    args: [-c, *run-and-wait, sh, env, KUBECONFIG=$KUBECONFIG,
      podberth, diagnose, node/$NAME, --context=$CONTEXT]
  podberth-drain:
    shortCut: Shift-G
    description: Drain with surge
    scopes: [nodes]
    confirm: true
    dangerous: true # k9s hides it in read-only mode
    command: sh
    args: [-c, *run-and-wait, sh, env, KUBECONFIG=$KUBECONFIG,
      podberth, drain, node/$NAME, --surge, --ignore-daemonsets, --context=$CONTEXT]
