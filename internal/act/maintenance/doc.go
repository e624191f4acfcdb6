// Package maintenance cordons, drains and releases nodes. One reconciler does so for the controller and for the
// commands, from a record on each node, so that any process can carry on where another stopped.
//
//	state      what is stored on a Node and in a NodeMaintenance, and the write that follows from it (pure)
//	plan       what to do with a pod, a node, a rollout and a release (pure)
//	result     what the commands report (plain types)
//	cluster    the clients, the watches and the pinned writes
//	reconcile  carries plans out, with one queue entry for each node
//	shutdown   the shutdown guard
//	preflight  the checks before a drain, and its dry run
//	status     podberth status
//	command    podberth drain, podberth release and the first aid of podberth fix
package maintenance
