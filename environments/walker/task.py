"""The walker's task: observations, motor control, rewards and episode endings.

These are Gymnasium's BipedalWalker rules, extended to any body. They are plain functions of a walker's state: the fast
engines compile them, and the Box2D reference calls them on objects with the same attributes as the records.
"""

import math
from typing import Any

from environments.core.endings import FAILED, FAULT_RETURN, FINISHED, OUT_OF_TIME, RUNNING, STALLED, UNSTABLE

STEP_SECONDS = 1 / 50
VELOCITY_ITERATIONS = 180
POSITION_ITERATIONS = 60
GRAVITY = 10.0
GROUND_FRICTION = 2.5

CELL = 14 / 30
"""Metres between terrain vertices, and the unit of obstacle genes."""
CELLS = 200
PAD_CELLS = 20
GROUND_LEVEL = 10 / 3
START_X = PAD_CELLS / 2 * CELL
FINISH_VERTEX = 190
FINISH_X = FINISH_VERTEX * CELL
MAX_PUSH = 5.0
MAX_LIMBS = 8

LIDAR_RANGE = 160 / 30
LIDAR_RAYS = 10
LIDAR_TIPS = [(math.sin(0.15 * ray) * LIDAR_RANGE, -math.cos(0.15 * ray) * LIDAR_RANGE) for ray in range(LIDAR_RAYS)]

FEATURES = ("progress", "effort", "tilt", "fall", "finish", "lean", "spin", "bounce", "contact", "alive")
"""The reward features of a step. The true reward weights the first four; an evolved reward may weight any."""
PROGRESS, EFFORT, TILT, FALL, FINISH, LEAN, SPIN, BOUNCE, CONTACT, ALIVE = range(len(FEATURES))
FEATURE_COUNT = len(FEATURES)
TRUE_WEIGHTS = (1.0, -1.0, -1.0, -1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)

STALL_DISTANCE = 0.25
"""The forward distance, in metres, that resets the no-progress timeout."""
_PROGRESS_PER_METRE = 130 / 30
_MAX_STABLE_SPEED = 1e4


def set_motor(joint: Any, hinge: Any, action: float) -> None:
    """Set the motor's direction from the sign of `action`, and its torque fraction to min(abs(`action`), 1)."""
    joint.motor_speed = hinge.speed if action > 0.0 else -hinge.speed if action < 0.0 else 0.0
    joint.torque = hinge.torque * min(abs(action), 1.0)


def write_body_observation(walker: Any, skeleton: Any, observation: Any) -> int:
    """Write the hull and limb channels of `observation`. Return the index of the first lidar channel."""
    hull = walker.parts[0]
    observation[0] = hull.angle
    observation[1] = 0.04 * hull.angular_velocity
    observation[2] = 0.12 * hull.vx
    observation[3] = 0.08 * hull.vy
    channel = 4
    for limb in range(skeleton.limb_count):
        hinge = skeleton.hinges[limb]
        parent, child = walker.parts[hinge.parent], walker.parts[limb + 1]
        observation[channel] = child.angle - parent.angle - hinge.reference_angle + hinge.sensor_offset
        observation[channel + 1] = (child.angular_velocity - parent.angular_velocity) / hinge.speed
        channel += 2
        if hinge.senses_ground:
            observation[channel] = 1.0 if child.on_ground else 0.0
            channel += 1
    return channel


def compute_reward_and_termination(walker: Any, skeleton: Any, features: Any) -> tuple[float, int]:
    """Write the last step's `features`. Return its reward and its ending, which is `RUNNING` if not terminal."""
    hull = walker.parts[0]
    tilt = abs(hull.angle)
    torque, ground_contact_count, speed = (
        0.0,
        0.0,
        abs(hull.vx) + abs(hull.vy) + abs(hull.angular_velocity) + tilt + abs(walker.x),
    )
    for limb in range(skeleton.limb_count):
        part = walker.parts[limb + 1]
        torque += walker.joints[limb].torque
        ground_contact_count += 1.0 if part.on_ground else 0.0
        speed += abs(part.vx) + abs(part.vy) + abs(part.angular_velocity)

    has_fallen = hull.has_touched or walker.x < 0.0
    has_finished = walker.x > FINISH_X and not has_fallen
    reward_mask = 0.0 if has_fallen else 1.0  # A fall's penalty replaces the step's reward.
    features[PROGRESS] = reward_mask * _PROGRESS_PER_METRE * (walker.x - walker.last_x)
    features[EFFORT] = reward_mask * 0.00035 * torque
    features[TILT] = reward_mask * 5.0 * (tilt - walker.last_tilt)
    features[FALL] = 100.0 if has_fallen else 0.0
    features[FINISH] = 100.0 if has_finished else 0.0
    features[LEAN] = 0.2 * tilt
    features[SPIN] = 0.1 * abs(hull.angular_velocity)
    features[BOUNCE] = 0.1 * abs(hull.vy)
    features[CONTACT] = 0.05 * ground_contact_count
    features[ALIVE] = reward_mask * 0.05
    walker.last_x, walker.last_tilt = walker.x, tilt

    if not speed < _MAX_STABLE_SPEED:  # Also catches NaN.
        return FAULT_RETURN, UNSTABLE
    reward = features[PROGRESS] - features[EFFORT] - features[TILT] - features[FALL]
    return reward, FAILED if has_fallen else FINISHED if has_finished else RUNNING


def check_truncation(walker: Any, horizon: int, stall_timeout_steps: int) -> int:
    """Increment `steps`. Return `OUT_OF_TIME` at `horizon`, `STALLED` at the no-progress timeout, or `RUNNING`."""
    walker.steps += 1
    if walker.x > walker.last_progress_x + STALL_DISTANCE:
        walker.last_progress_x, walker.last_progress_step = walker.x, walker.steps
    if walker.steps >= horizon:
        return OUT_OF_TIME
    return STALLED if walker.steps - walker.last_progress_step >= stall_timeout_steps else RUNNING
