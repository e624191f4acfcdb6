package maintenance

import "github.com/podberth/podberth/internal/act/maintenance/result"

type Driver = result.Driver

const ThisCommand = result.ThisCommand
const OtherCommand = result.OtherCommand
const Controller = result.Controller

type Drain = result.Drain
type DrainNode = result.DrainNode
type Code = result.Code
type Severity = result.Severity
type Problem = result.Problem

const Refuses = result.Refuses
const Blocks = result.Blocks
const Warns = result.Warns

type Release = result.Release
type ReleasedNode = result.ReleasedNode
type Status = result.Status
type NodeStatus = result.NodeStatus
type Activity = result.Activity

const DaemonSetPods = result.DaemonSetPods
const UnmanagedPods = result.UnmanagedPods
const LocalData = result.LocalData
const BudgetNeverOpens = result.BudgetNeverOpens
const BudgetsOverlap = result.BudgetsOverlap
const BudgetClosed = result.BudgetClosed
const BudgetBypassed = result.BudgetBypassed
const EvictionWebhook = result.EvictionWebhook
const EvictionRefused = result.EvictionRefused
const LastReplica = result.LastReplica
const DoNotDisrupt = result.DoNotDisrupt
const Responders = result.Responders
const ToleratesCordon = result.ToleratesCordon
const NoRoom = result.NoRoom
const NoAddresses = result.NoAddresses
const Unchecked = result.Unchecked
const UnusedPermission = result.UnusedDowntime
const UnresponsiveNode = result.UnresponsiveNode
const StuckTerminating = result.StuckTerminating
const OtherDrain = result.OtherDrain
const HandoverLimited = result.HandoverLimited
