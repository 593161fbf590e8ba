//! The one list of cases, which both the tests and the crate's exports are made from.

#[doc(hidden)]
#[macro_export]
macro_rules! with_cases {
    ($then:ident $(, $harness:ty, $durable:expr)?) => {
        $crate::$then! {
            $($harness, $durable)?;
            archives {
                an_acknowledged_message_moves_there_with_its_history
                a_batch_arrives_in_queue_order_with_no_stock_reason_and_wakes_a_long_poll
                a_late_acknowledgement_archives_too
                its_retention_counts_from_the_acknowledgement
                nothing_but_an_acknowledgement_archives
                without_a_usable_archive_an_acknowledgement_just_removes
                one_batch_of_handles_may_reach_several_archives
                archiving_passes_a_projects_cap_is_not_copied_on_and_outlives_its_source
                a_message_that_leaves_the_archive_is_no_longer_acknowledged
                an_export_carries_it
            }
            broadcasts {
                each_reader_gets_what_is_sent_while_it_listens
                it_cannot_be_received_from_delayed_or_given_dead_letters
                a_reader_is_cut_only_past_the_limit_and_holds_up_nobody
                a_pause_holds_messages_and_a_deletion_ends_the_stream_after_them
                readers_get_copies_and_forwarded_messages_too
            }
            budgets {
                a_receive_claims_only_what_its_memory_covers
                without_room_a_receive_of_small_messages_takes_fewer_at_once
                with_room_a_receive_of_large_messages_is_as_full_as_ever
                a_receive_waits_for_memory_before_it_claims_and_holds_none_while_idle
                reasons_count_as_stored_bytes
                a_summary_of_very_many_reasons_finds_and_counts_the_frequent_ones
            }
            caps {
                a_queue_hands_out_no_more_than_its_cap
                the_cap_cuts_a_fifo_groups_run_short
                a_group_at_its_cap_holds_up_no_other_and_the_ungrouped_have_none
                both_caps_hold_together
                a_new_or_lowered_cap_counts_the_claims_already_made
                room_in_a_plain_queue_wakes_a_long_poll
                room_in_a_queue_of_groups_wakes_a_long_poll
                room_in_a_group_wakes_a_long_poll
                room_for_several_wakes_as_many_long_polls
                racing_receivers_do_not_pass_a_cap
                hiding_a_ready_message_may_pass_a_cap_and_counts_toward_it
                at_its_own_cap_a_queue_does_not_fail_for_the_projects
            }
            claims {
                a_claim_lapses_at_its_deadline
                all_claims_that_lapse_together_are_ready_at_once
                a_receives_own_timeout_holds_for_that_delivery_alone
                a_timeout_of_zero_gives_a_message_once_a_receive
                a_receive_and_a_peek_stop_at_eight_mebibytes
                bad_requests_are_refused_and_change_nothing
                a_cap_on_claims_refuses_until_one_ends
                hiding_counts_from_the_call_and_is_renewable_without_end
                the_last_reason_is_kept_and_cut_to_its_limit
                a_released_message_waits_as_delayed
                the_retry_delay_doubles_up_to_its_maximum
                jitter_spreads_retries
                an_uncounted_release_gives_the_attempt_back_once
                racing_receivers_get_each_message_once
                a_standard_queue_hands_out_the_oldest_ready_message
            }
            copies {
                each_later_send_is_copied_whole_and_each_copy_lives_alone
                a_repeat_is_not_copied_again_and_reports_the_same_copies
                copies_go_straight_through_a_chain_of_any_types
                a_copy_waits_out_the_longest_delay_on_its_way
                copies_wait_in_order_while_the_link_is_held_or_its_queue_is_missing
                a_forward_moves_the_message_once_and_counts_as_a_send
                cycles_and_too_wide_a_fan_out_are_refused
                a_long_body_lasts_as_long_as_any_of_its_copies
                a_subscription_comes_and_goes_whole
                a_backlog_follows_its_queues_settings_and_has_its_own_dead_letters
                an_export_carries_subscriptions_and_an_import_refuses_a_cycle
            }
            copying_redrives {
                a_period_is_replayed_again_and_again_and_the_archive_stays_whole
                a_copy_has_a_clean_record_and_lives_alone
                originals_keep_their_claims_delays_and_keys
                it_goes_on_after_a_reopen_and_an_export_and_copies_each_once
                a_large_one_copies_each_message_once
                a_message_with_no_source_is_not_copied_and_it_fails
                it_is_refused_if_its_copies_would_pass_the_cap_on_messages
            }
            dead_letters {
                releasing_the_last_attempt_moves_the_whole_message_at_once
                after_a_lapse_the_next_receive_moves_it_and_goes_on
                a_receive_goes_on_past_more_dead_letters_than_a_batch_holds
                hiding_does_not_move_and_its_reason_goes_along
                a_release_without_a_reason_gets_a_stock_one
                uncounted_releases_never_make_a_dead_letter
                a_dead_letter_frees_its_fifo_group_and_keeps_its_order
                a_fifo_dead_letter_keeps_its_dedup_id
                each_queue_of_a_chain_counts_its_own_claims
                a_new_limit_applies_to_claims_already_made
                without_a_usable_dead_letter_queue_delivery_goes_on
                a_queue_that_names_itself_delivers_as_usual
                dead_letters_outlive_their_source_and_skip_the_targets_delay
                giving_up_moves_a_message_at_once_with_attempts_to_spare
                giving_up_needs_a_handle_that_could_release
                giving_up_without_a_dead_letter_queue_fails_that_handle_and_leaves_it_claimed
            }
            dedup {
                a_repeated_id_is_answered_as_the_first_and_outlives_its_message
                a_repeat_inside_a_batch_is_a_duplicate
                of_racing_repeats_one_is_stored
                the_window_counts_from_the_first_send
                the_group_scope_matches_within_a_group_only
                a_sender_may_choose_another_scope_than_the_queues
                content_ids_hash_the_body_and_share_a_space_with_explicit_ones
                without_an_id_nothing_is_a_duplicate
                only_a_whole_purge_clears_deduplication
                moves_bypass_deduplication
            }
            documents {
                they_are_listed_by_kind_in_order_of_project_and_key
                a_change_needs_the_stored_value
                an_oversized_one_is_refused
            }
            expectations {
                a_deletion_counts_the_messages_of_all_that_goes_with_it
                a_deletion_is_refused_once_the_queue_has_changed
                of_a_send_and_the_deletion_of_an_empty_queue_only_one_succeeds
                a_bounded_purge_leaves_later_arrivals
                an_id_with_a_limit_reaches_each_copy
                a_bounded_redrive_leaves_older_messages_that_died_later
            }
            fairness {
                groups_take_turns_inside_one_batch_each_oldest_first
                groups_that_tie_take_turns_across_receives
                the_group_with_the_fewest_in_flight_is_served_until_it_draws_level
                a_group_of_slow_jobs_does_not_fill_the_workers
                behind_one_groups_backlog_a_newcomer_is_in_the_very_next_receive
                a_newcomer_stands_just_before_the_group_that_was_served_last
                a_stream_of_new_groups_starves_no_old_one
                a_group_that_keeps_emptying_and_returning_gains_no_turns
                messages_with_no_group_count_as_one_group
                claims_made_before_the_first_group_came_count
                a_queue_works_on_when_its_last_group_has_gone
                every_end_of_a_claim_lowers_its_groups_count
                a_returned_message_is_again_the_oldest_of_its_group
                counts_in_flight_outlive_a_reopen_and_an_export
                a_message_that_becomes_a_dead_letter_takes_no_turn
                dead_letters_and_redriven_messages_are_served_fairly_too
                a_timeout_of_zero_gives_each_groups_messages_once
                a_batch_of_many_groups_stops_at_eight_mebibytes
                thousands_of_groups_are_each_served_once_before_any_twice
                only_named_groups_with_something_ready_or_in_flight_are_active
            }
            fifo {
                seqs_rise_from_one_even_after_the_queue_was_empty
                messages_without_a_group_share_one
                a_receive_takes_all_it_can_of_one_group_before_the_next
                the_group_served_least_recently_goes_first
                a_group_is_shut_while_any_of_it_is_in_flight
                with_overlap_a_group_yields_the_ready_run_at_its_head
                a_lapsed_group_starts_again_from_its_head
                an_emptied_group_works_again
                a_delayed_message_blocks_what_follows_it_in_its_group
                a_released_head_blocks_its_group_until_its_retry
                a_long_blocked_group_hides_no_other
                a_group_that_is_spread_over_a_long_queue_comes_whole_and_in_order
                a_repeated_attempt_gives_the_same_claims_and_restarts_their_timeout
                an_attempt_is_not_repeated_once_its_messages_were_touched
                an_attempt_ends_with_its_claims_or_after_five_minutes
                an_attempt_id_means_nothing_on_a_standard_or_another_queue
            }
            filters {
                each_subscription_gets_its_own_selection_and_counts_the_rest
                a_filter_on_the_body_passes_over_what_is_no_json_object
                filters_in_a_chain_narrow_each_other_and_hold_for_live_readers
                sends_that_race_keep_their_own_verdicts
                a_batch_is_judged_by_the_filter_of_the_moment_that_it_is_stored
                a_duplicate_is_neither_copied_nor_passed_over
                a_repeat_reports_its_copies_only_if_all_had_as_many
                only_the_copies_that_are_made_count_toward_a_cap
                forwarded_messages_are_judged_by_their_own_contents
                a_pending_subscription_gets_nothing_and_counts_nothing
            }
            handles {
                a_handle_outlives_a_reopen_and_acknowledges_any_number_of_times
                any_handle_of_a_standard_message_acknowledges_it
                a_replaced_handle_neither_renews_nor_releases
                a_lapsed_standard_claim_works_until_it_is_replaced
                any_handle_of_a_standard_message_hides_it_if_asked
                a_fifo_handle_ends_with_its_claim
                a_handle_does_nothing_once_its_message_has_left
                a_handle_never_touches_a_later_message
                made_up_handles_do_no_harm
                each_handle_of_a_batch_succeeds_or_fails_alone
            }
            inspection {
                a_peek_and_a_summary_follow_every_filter
                a_purge_follows_every_filter
                a_redrive_follows_every_filter
                a_peek_shows_states_gives_no_handle_and_changes_nothing
                a_peek_pages_through_a_changing_queue
                a_long_queue_is_searched_to_its_end_and_paged_by_the_thousand
                a_summary_counts_by_source_and_reason_largest_first
                a_purged_queue_works_on
                bad_filters_are_refused_and_remove_nothing
                groups_are_listed_deepest_first_with_their_counts_and_ages
                the_deepest_of_very_many_groups_are_found
            }
            keys {
                keeping_stores_nothing_and_answers_with_the_waiting_message
                a_message_with_no_attempt_left_swallows_no_send
                a_late_acknowledgement_leaves_a_rescheduled_message
                a_key_is_exact_text_and_belongs_to_one_queue
                replacing_takes_the_place_and_nothing_else
                a_replacement_is_served_by_its_own_group_and_priority
                a_replaced_message_does_not_keep_older_ones_from_expiring
                replacing_with_a_delay_is_a_debounce
                a_longest_wait_bounds_a_debounce
                a_batch_does_as_its_messages_would_one_by_one
                a_key_in_flight_gets_one_successor_which_later_sends_meet
                a_successor_waits_through_every_retry_of_the_first
                a_successor_keeps_its_own_delay
                however_the_first_leaves_its_successor_wakes_a_long_poll
                a_key_is_free_as_soon_as_its_messages_have_left
                an_expired_message_holds_no_key_however_many_expire_with_it
                without_its_successor_the_first_has_the_key_again
                a_late_acknowledgement_does_not_remove_what_a_later_send_relies_on
                a_kept_message_goes_on_with_its_attempts_and_its_wait
                elsewhere_a_key_is_only_a_label
                a_label_that_leaves_does_not_free_the_key
                every_stored_send_is_copied_and_no_kept_one
                a_freed_successor_still_waits_for_room_in_its_group
                under_a_projects_cap_a_replacement_needs_room_and_a_duplicate_none
                replaced_and_cancelled_messages_give_their_bytes_back
                a_repeated_batch_gives_its_first_reply_and_replaces_nothing
                of_racing_keeps_one_is_stored
                fifty_racing_replacements_leave_one_message_at_every_moment
                racing_replacements_and_receivers_never_run_a_key_twice_at_once
                an_export_carries_keys_and_their_successors
                an_export_shows_a_message_as_it_was_before_its_replacement
                an_import_with_three_messages_of_one_key_strands_none
                a_longest_wait_starts_afresh_once_the_message_has_run
            }
            long_polls {
                it_returns_what_is_ready_without_filling_the_batch
                it_ends_empty_and_claims_nothing_later
                it_waits_as_long_as_the_queue_says
                a_send_wakes_as_many_as_it_can_serve
                an_ended_delay_wakes_it
                a_lapsed_claim_wakes_it
                a_release_or_a_shortened_claim_wakes_it
                a_freed_group_wakes_it
                one_that_may_overlap_is_woken_past_one_that_may_not
                a_dead_letter_or_a_redrive_wakes_it
                it_waits_through_a_pause_and_resuming_wakes_it
                deleting_the_queue_ends_it
                an_abandoned_one_claims_nothing_and_passes_its_turn_on
                one_dropped_just_after_its_message_came_gives_it_back_uncounted
                a_receive_dropped_at_any_point_leaves_nothing_claimed
            }
            model {
                agrees_on_standard_queues
                agrees_on_fifo_queues
                agrees_on_plain_messages
            }
            priorities {
                the_higher_goes_first_and_the_oldest_within_a_level
                a_message_with_none_has_five_whichever_came_first
                priority_comes_before_fairness_and_all_levels_count_as_in_flight
                a_delayed_message_holds_up_no_lower_one
                it_is_kept_through_every_kind_of_retry
                it_is_kept_through_dead_letters_and_redrives
                it_is_kept_in_copies_and_forwards_and_orders_nothing_in_a_fifo_queue
                a_fifo_queue_refuses_one_and_shows_none
                it_is_kept_through_an_export
                the_ready_messages_of_each_level_are_counted
                the_ready_age_covers_every_level
            }
            projects {
                nothing_is_kept_for_a_project_that_does_not_exist
                accounts_and_access_keys_are_unique
                deleting_a_project_takes_all_of_it_and_nothing_else
                emptying_a_project_leaves_its_tokens_and_limits
                usage_follows_every_change
                the_caps_on_queues_and_subscriptions_hold_in_a_race
                a_batch_over_the_cap_on_messages_is_refused_whole_and_draining_goes_on
                the_cap_on_bytes_frees_as_messages_go
                receives_stop_at_the_cap_on_messages_in_flight
                every_change_of_a_small_record_ends_a_watch
                an_import_refuses_a_name_that_is_another_queues_id
                totals_count_what_happened_once
            }
            queues {
                a_queue_is_found_by_name_or_id_with_all_its_settings
                a_name_beats_an_id
                creating_again_gives_the_existing_queue
                of_racing_creations_one_is_new
                bad_settings_are_refused
                an_update_needs_the_current_revision
                calls_follow_the_stored_settings_not_the_callers_copy
                a_listing_filters_and_pages_in_name_order
                projects_are_separate
                a_deleted_queue_is_gone_for_every_call_even_if_its_name_returns
                a_paused_queue_takes_sends_and_settlements_and_hands_out_nothing
                an_open_store_is_ready_and_has_not_failed
                a_store_tells_the_time_that_it_stamps_on_messages
                a_closed_store_is_unavailable
            }
            redrives {
                each_message_returns_to_the_tail_of_its_source_with_a_clean_record
                as_new_gives_new_ids_and_times
                a_large_one_keeps_order_and_never_shows_a_message_twice
                a_rate_paces_it_and_later_arrivals_stay
                it_resumes_after_a_reopen_with_its_plan
                messages_that_leave_meanwhile_are_not_moved
                only_one_runs_and_cancelling_keeps_what_has_moved
                a_bad_plan_is_refused_at_the_start
                messages_with_nowhere_to_go_stay_and_it_fails
                deleting_the_destination_fails_it_and_deleting_the_source_ends_it
                the_last_ten_are_listed_newest_first
            }
            repeats {
                a_repeated_key_gives_the_first_reply_and_stores_nothing
                a_key_with_other_content_is_a_conflict
                a_repeated_reply_keeps_its_duplicates
                of_racing_repeats_one_is_stored
                keys_and_idle_producers_are_remembered_for_two_days
                a_producer_may_repeat_only_its_last_batch
                keys_and_producers_belong_to_one_queue_and_do_not_clash
            }
            rescheduling {
                a_look_up_gives_what_a_peek_does_in_every_state
                a_key_that_is_absent_or_impossible_is_refused
                a_new_time_voids_earlier_handles_and_changes_nothing_else
                an_earlier_time_wakes_a_long_poll
                a_new_priority_keeps_the_time_and_the_place_and_lasts
                a_bad_change_is_refused_and_changes_nothing
                a_message_in_flight_can_be_changed_only_once_its_claim_has_ended
                a_rescheduled_successor_still_waits_for_the_first
                cancelling_removes_one_message_for_good_and_archives_nothing
                cancelling_takes_the_successor_and_the_first_too_unless_that_is_in_flight
                of_a_cancel_and_a_receive_only_one_gets_the_message
            }
            retention {
                without_a_retention_messages_stay
                messages_expire_in_every_state_and_are_counted
                no_call_sees_an_expired_message_however_many_there_are
                a_changed_retention_applies_to_stored_messages_and_revives_none
                a_standard_dead_letter_keeps_its_age_behind_younger_messages
                fifo_dead_letters_and_redriven_messages_start_afresh
                a_forward_step_of_the_wall_clock_holds_expiry_back
                a_backward_step_of_the_wall_clock_changes_no_order_or_timer
            }
            schedules {
                it_sends_its_message_at_each_time_once_across_reopens
                after_downtime_one_run_stands_for_all
                a_time_that_the_clocks_skip_runs_as_they_change
                a_time_that_the_clocks_repeat_runs_once
                with_a_key_a_run_is_skipped_only_while_the_last_one_waits
                a_run_that_replaces_is_never_skipped
                of_two_that_share_a_key_and_a_time_one_is_skipped
                a_refused_run_is_owed_and_tried_again
                a_paused_one_owes_nothing_when_it_resumes
                a_change_takes_effect_at_once
                a_change_needs_the_stored_schedule_which_a_run_changes_too
                a_run_is_a_send_like_any_other
                a_purge_leaves_schedules_and_a_deletion_ends_them
                they_are_listed_in_pages_in_name_order
                very_many_that_are_due_together_each_run_once
                an_export_carries_them_and_they_go_on
                an_imported_one_that_cannot_run_fails_alone
            }
            sending {
                a_message_comes_back_as_it_was_sent
                bodies_may_be_empty_or_as_large_as_the_limit
                a_full_batch_is_answered_and_delivered_in_order
                ids_never_repeat_across_queues_reopens_and_stores
                a_delay_ends_at_its_deadline
                a_messages_own_delay_replaces_the_queues
                a_changed_delay_leaves_stored_messages_alone
                the_oldest_age_covers_every_state
                the_ready_age_counts_from_the_end_of_a_wait
                the_ready_age_of_a_dead_letter_counts_from_its_arrival
                a_time_to_deliver_holds_to_the_millisecond_and_replaces_the_queues_delay
                a_time_too_far_off_refuses_the_whole_batch
                a_peek_shows_when_each_message_is_due
                a_traceparent_travels_beside_ten_attributes_and_only_with_its_message
            }
            snapshots {
                a_copy_has_every_message_in_its_state
                a_copy_keeps_group_order_and_blocking
                a_copy_remembers_repeats_expiries_and_documents
                a_copy_goes_on_with_a_running_redrive
                an_export_shows_the_moment_of_its_start
                one_project_moves_into_a_store_that_is_in_use
                an_import_shows_nothing_until_its_end_and_nothing_after_an_error
                an_import_that_clashes_adds_nothing
                a_malformed_import_is_refused
                a_frozen_store_refuses_every_change_and_can_be_read
            }
            topics {
                each_subscribers_copy_names_it_and_has_an_id_of_its_own
                a_plain_send_to_subscribers_is_published_under_the_id_that_it_is_told
                a_copy_keeps_its_subscriber_and_its_content_wherever_it_goes
                a_later_subscriber_takes_the_place_of_an_earlier_one
                too_many_attributes_keep_a_raw_copy_in_its_backlog
                a_subscribers_queue_need_not_exist_yet
                a_fifo_topic_deduplicates_and_numbers_with_nobody_listening
                a_fifo_topics_copies_carry_its_numbers
            }
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! with_durable_cases {
    ($then:ident $(, $harness:ty, $durable:expr)?) => {
        $crate::$then! {
            $($harness, $durable)?;
            restarts {
                reopening_lifts_a_freeze
                a_short_downtime_counts_toward_retention
                after_more_than_a_day_expiry_waits_ten_minutes
                a_clock_set_back_meanwhile_hides_and_revives_nothing
                a_run_that_a_freeze_held_back_comes_after_the_reopen
                a_clock_set_back_meanwhile_repeats_no_run
            }
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! export_cases {
    (; $($topic:ident { $($case:ident)* })*) => {$(
        pub mod $topic {
            pub use $crate::cases::$topic::{$($case),*};
        }
    )*};
}

/// Only listed cases are exported, so the compiler warns of one that was left out.
pub mod listed {
    with_cases!(export_cases);
    with_durable_cases!(export_cases);
}
