#pragma once

#include <initializer_list>

namespace kiln::cuda {

// The constants by which tensor-core candidates are ranked, with an H100's values. Times are in cycles, and rates in
// bytes a cycle. bench/cost_model fits them to the times that `kiln build --verbose` prints.
#define KILN_COST_CONSTANTS(X)                                                               \
  X(wgmma_launch, 1800)                                                                      \
  X(crowded_launch, 1000) /* more, where no other kernel fits beside it */                   \
  X(tma_latency, 1150)                                                                       \
  X(tma_row, 2.6)                                                                            \
  X(cluster_sync, 700)                                                                       \
  X(cluster_column, 9) /* to exchange a column of 64 accumulators */                         \
  X(l2_rate_per_sm, 74)                                                                      \
  X(cold_rate_per_sm, 48)      /* of weights that are not yet in the cache */                \
  X(exposed_weight_share, 0.3) /* of their loading, which the kernel before does not hide */ \
  X(dram_rate, 1610)                                                                         \
  X(l2_capacity, 30e6)         /* bytes */                                                   \
  X(cached_traffic_share, 0.4) /* the time of traffic that fits, against DRAM's */           \
  X(reread_share, 0.05)        /* likewise, of input that another block has just read */     \
  X(shared_write_rate, 210)                                                                  \
  X(wgmma_column, 0.45) /* for each column of an instruction */                              \
  X(wgmma_a_read, 15)   /* to read an instruction's left operand */                          \
  X(wgmma_stage, 70)                                                                         \
  X(wgmma_tile, 870)                                                                         \
  X(held_stages, 1.25)   /* that are being read or released, and so not refilled */          \
  X(wgmma_result, 0.134) /* in a warpgroup's epilogue */                                     \
  X(wgmma_result_byte, 0.0085)                                                               \
  X(next_weight_byte, 0.039)    /* of a fused pointwise convolution */                       \
  X(epilogue_contention, 0.45)  /* what a further warpgroup adds to an epilogue's time */    \
  X(epilogue_issue_share, 0.92) /* of an epilogue's time, in which no other can run */       \
  X(lone_warpgroup, 1.3)        /* the slowdown where one warpgroup takes several M tiles */ \
  X(mma_launch, 2500)                                                                        \
  X(mma_instruction, 1.6) /* a multiprocessor's time for 16 by 8 by 32 bytes */              \
  X(mma_block, 1200)                                                                         \
  X(mma_step, 60)                                                                            \
  X(mma_load_latency, 500)                                                                   \
  X(mma_aligned_copy_rate, 36)                                                               \
  X(mma_unaligned_copy_rate, 8)                                                              \
  X(mma_result, 0.05)                                                                        \
  X(mma_result_byte, 0.01)                                                                   \
  X(mma_epilogue_warps, 6) /* that it takes to hide an epilogue's latency */                 \
  X(dram_rate_per_sm, 12.5)                                                                  \
  X(chain_launch, 750)                                                                       \
  X(chain_crowded_launch, 220)                                                               \
  X(chain_first_load, 500)                                                                   \
  X(chain_weight_rate, 480)                                                                  \
  X(chain_copy_rate, 22.5)                                                                   \
  X(chain_load_latency, 900)                                                                 \
  X(chain_operand_latency, 370)                                                              \
  X(chain_dram_share, 0.83)                                                                  \
  X(chain_barrier, 55)                                                                       \
  X(chain_item, 100)                                                                         \
  X(chain_column, 0.52)                                                                      \
  X(chain_a_read, 13)                                                                        \
  X(chain_stall, 0.75) /* cycles for each instruction of a warp that is alone */             \
  X(chain_product, 9)  /* these count a warp's instructions */                               \
  X(chain_pixel, 39)                                                                         \
  X(chain_stored_pixel, 20)                                                                  \
  X(chain_piece, 6)                                                                          \
  X(chain_result, 17)                                                                        \
  X(chain_stored_result, 1)                                                                  \
  X(chain_pooled_tap, 15)                                                                    \
  X(chain_unit, 12)                                                                          \
  X(chain_picture_unit, 26)                                                                  \
  X(stem_launch, 2000)                                                                       \
  X(stem_result, 0.06)                                                                       \
  X(stem_wgmma_step, 0.01) /* for each result */                                             \
  X(stem_mma_step, 0.015625)                                                                 \
  X(stem_pixel, 0.3)                                                                         \
  X(stem_prefetched_tile, 300)                                                               \
  X(stem_tile, 900)

struct CostModel {
#define KILN_MEMBER(name, value) double name = value;
  KILN_COST_CONSTANTS(KILN_MEMBER)
#undef KILN_MEMBER
  // These are published, not fitted.
  double lanes = 128;             ///< a multiprocessor's FP32 multiply-adds in a cycle
  double fp32_sums_slowdown = 1;  ///< of mma_instruction on halves, where it sums them in FP32
};

struct Gpu;
/// Hopper's, with the published rates of the GPU's family.
CostModel cost_model_for(const Gpu& gpu);

/// Like the largest of the values, but grows with each of them: units that work side by side never overlap fully.
double four_norm(std::initializer_list<double> values);

}  // namespace kiln::cuda
