package meta

import "slices"

// The deprecated features that the metadata can refuse, by RabbitMQ's names.
const (
	mirroringFeature = "classic_queue_mirroring"
	locatorFeature   = "queue_master_locator"
	transientFeature = "transient_nonexcl_queues"
)

// deny refuses the use of a feature that the settings do not permit.
func (q *Quotas) deny(refusal Refusal, feature string) error {
	if !slices.Contains(q.DeniedFeatures, feature) {
		return nil
	}
	return Errorf(refusal, "Feature `%s` is deprecated, and deprecated_features.permit.%[1]s is false", feature)
}

// permitQueue refuses as RabbitMQ does, which takes either for an internal error.
func (q *Quotas) permitQueue(c *DeclareQueue) (err error) {
	if !c.Durable && c.Owner == 0 {
		err = q.deny(Failed, transientFeature)
	}
	if err == nil && has(c.Args.Get("x-queue-master-locator")) {
		err = q.deny(Failed, locatorFeature)
	}
	return err
}

func (q *Quotas) permitPolicy(c *Policy) (err error) {
	if c.Definition["ha-mode"] != nil {
		err = q.deny(PreconditionFailed, mirroringFeature)
	}
	if err == nil && c.Definition["queue-master-locator"] != nil {
		err = q.deny(PreconditionFailed, locatorFeature)
	}
	return err
}
